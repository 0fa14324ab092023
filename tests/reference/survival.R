# Writes survival.json: Cox fits by R's survival, and cross-validation by glmnet. Run it in this folder.
suppressMessages({library(survival); library(glmnet)})
d <- read.csv("../../examples/diabetes.csv"); row <- seq_len(nrow(d)) - 1
d$time <- ceiling(d$y / 10); d$event <- row %% 4 > 0; d$start <- floor(d$time * (row %% 3) / 4); d$w <- 1 + row %% 3
fitted <- function(formula, ties, weighted = FALSE) {
  d$weights <- if (weighted) d$w else 1
  environment(formula) <- environment()
  fit <- coxph(formula, d, weights = weights, ties = ties, robust = FALSE, control = coxph.control(eps = 1e-11))
  curves <- lapply(1:3, function(i) summary(survfit(fit, d[i, ]), times = c(2, 10, 21.5), extend = TRUE)$surv)
  list(estimates = unname(coef(fit)), std_errors = unname(sqrt(diag(vcov(fit)))), log_likelihood = fit$loglik[2],
       null = fit$loglik[1], aic = AIC(fit), bic = BIC(fit), concordance = unname(fit$concordance["concordance"]),
       survival = curves)
}
cox <- lapply(setNames(nm = c("efron", "breslow")), function(ties) list(
  plain = fitted(Surv(time, event) ~ bmi + ltg + age, ties),
  strata = fitted(Surv(time, event) ~ bmi + ltg + age + strata(sex), ties),
  late = fitted(Surv(start, time, event) ~ bmi + ltg + age + strata(sex), ties),
  weighted = fitted(Surv(time, event) ~ bmi + ltg + age + offset(hdl / 100), ties, TRUE)))
X <- as.matrix(d[, 1:10]); lambda <- c(0.2, 0.05, 0.01)
cv <- function(y, ...) unname(cv.glmnet(X, y, lambda = lambda, foldid = row %% 5 + 1, control = list(thresh = 1e-14), ...)$cvm)
classes <- cut(d$y, c(0, 100, 200, 400), labels = FALSE)
writeLines(jsonlite::toJSON(list(
  cox = cox, dropped = drop1(coxph(Surv(time, event) ~ bmi + ltg + age, d), test = "Chisq")$LRT[-1], lambdas = lambda,
  cv = list(multinomial = cv(classes, family = "multinomial"),
            grouped = cv(classes, family = "multinomial", type.multinomial = "grouped"),
            misclassification = cv(classes, family = "multinomial", type.measure = "class"),
            responses = cv(cbind(d$y / 100, log(d$y)), family = "mgaussian"))
), auto_unbox = TRUE, digits = I(11)), "survival.json")
