# Writes conversions.json: glmnet's coefficients for the diabetes data. Run it in this folder.
suppressMessages(library(glmnet))
d <- read.csv("../../examples/diabetes.csv")
x <- as.matrix(d[, 1:10])
responses <- list(gaussian = d$y, binomial = as.integer(d$y > 200), poisson = d$y)
numbers <- function(values) paste0("[", paste(sub("Inf", "Infinity", sprintf("%.12g", values)), collapse = ", "), "]")

case <- function(family, lambda, alpha, standardize = TRUE, factors = rep(1, 10)) {
  fit <- glmnet(x, responses[[family]], family, alpha = alpha, lambda = lambda, standardize = standardize,
                penalty.factor = factors, control = list(thresh = 1e-22, maxit = 1e7))
  sprintf('{"family": "%s", "lambda_": %g, "alpha": %g, "standardize": %s, "penalty_factor": %s,\n "coef": %s}',
          family, lambda, alpha, tolower(standardize), numbers(factors), numbers(as.numeric(coef(fit))))
}

cases <- c(case("gaussian", 3, 1), case("gaussian", 20, 0), case("gaussian", 5, 0.3), case("gaussian", 5, 0.3, FALSE),
           case("gaussian", 5, 0.5, factors = c(0, 1:9)), case("gaussian", 5, 0.5, factors = c(0, 4, Inf, 3:9)),
           case("binomial", 0.03, 0.4), case("binomial", 0.03, 0.4, factors = 1:10), case("poisson", 4, 0.6))
writeLines(c("[", paste(cases, collapse = ",\n"), "]"), "conversions.json")
