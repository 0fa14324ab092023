# Writes selection.json: glmnet's relaxed fits and measures, and R's forward selection. Run it in this folder.
suppressMessages(library(glmnet))
d <- read.csv("../../examples/diabetes.csv")
X <- as.matrix(d[, 1:10]); folds <- (seq_len(nrow(d)) - 1) %% 5 + 1; exact <- list(thresh = 1e-16, maxit = 1e7)
responses <- list(gaussian = d$y, binomial = as.integer(d$y > 140), poisson = round(d$y / 60))
grids <- list(gaussian = c(30, 12, 5, 2, 0.5), binomial = c(0.2, 0.08, 0.03, 0.01), poisson = c(0.5, 0.2, 0.08, 0.02))
case <- function(family) {
  y <- responses[[family]]; lambda <- grids[[family]]
  cv <- function(...) cv.glmnet(X, y, family = family, lambda = lambda, foldid = folds, control = exact, ...)
  relaxed <- cv(relax = TRUE)
  measures <- c(mae = "mae", if (family == "binomial") c(misclassification = "class", auc = "auc"))
  stepped <- step(glm(y ~ 1, family, data.frame(X, y)), reformulate(colnames(X)), direction = "forward", trace = 0, k = log(442))
  list(lambdas = lambda, refits = t(as.matrix(coef(relaxed$glmnet.fit, gamma = 0))),
       means = unname(t(sapply(relaxed$relaxed$statlist, function(s) s$cvm))), blend = relaxed$relaxed$gamma.min,
       measures = lapply(measures, function(m) unname(cv(type.measure = m)$cvm)),
       predictions = unname(cv(keep = TRUE)$fit.preval[1:3, ]), forward = as.list(coef(stepped)))
}
cases <- lapply(setNames(nm = names(responses)), case)
writeLines(jsonlite::toJSON(cases, auto_unbox = TRUE, digits = I(9)), "selection.json")
