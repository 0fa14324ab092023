# Writes glm.json: simulated rows, and what R computes from them. Run it in this folder.
suppressMessages({library(MASS); library(sandwich); library(statmod); library(tweedie); library(logistf)
                  library(brglm2); library(splines)})
set.seed(1)
n <- 80
d <- data.frame(x = round(runif(n, 0, 2), 2), z = round(rnorm(n), 2), g = sample(c("a", "b", "c"), n, TRUE),
                site = sample(12, n, TRUE), w = round(runif(n, 0.5, 3), 2), years = round(runif(n, 0.5, 4), 2))
eta <- 0.5 * d$x - 0.2 * d$z + 0.3 * (d$g == "b")
d <- within(d, {
  height <- round(3 + 2 * eta + rnorm(n, sd = 0.6), 3)
  event <- rbinom(n, 1, plogis(2 * eta - 1.2))
  trials <- 10 + rpois(n, 20); hits <- rbinom(n, trials, plogis(eta - 1 + rnorm(n, sd = 0.2))); misses <- trials - hits
  count <- rpois(n, 5 * exp(eta)); claims <- rpois(n, years * exp(eta)); visits <- rnegbin(n, 6 * exp(eta), 2)
  amount <- round(rgamma(n, 3, 3 / exp(2 + eta)), 3); cost <- round(rtweedie(n, mu = exp(eta), phi = 2, power = 1.4), 3)
  rare <- as.integer(event == 1 & z > 0.8)
})
exact <- glm.control(epsilon = 1e-15, maxit = 500)
some <- 1:4
cases <- list()

# Scoring converges slowly under most links, so the fit restarts from its estimate until that stands still.
settled <- function(...) {
  call <- match.call(); call[[1]] <- quote(glm); call$data <- quote(d); call$control <- quote(exact)
  call$family <- eval.parent(call$family); call$formula <- eval.parent(call$formula)
  for (round in 1:25) { fit <- suppressWarnings(eval.parent(call)); call$start <- coef(fit) }
  fit
}

describe <- function(name, fit, ...) {
  s <- summary(fit); fixed <- s$dispersion == 1; is_nb <- inherits(fit, "negbin")
  is_free <- fit$family$link %in% if (grepl("binomial", fit$family$family)) c("logit", "probit", "cloglog") else "log"
  is_free <- is_free || fit$family$family == "gaussian"  # R's refits fail to start under the other links
  errors <- function(covariance) sqrt(diag(covariance))
  link <- predict(fit, d[some, ], se.fit = TRUE)
  expect <- list(estimates = coef(fit), std_errors = s$coefficients[, 2], p_values = s$coefficients[, 4],
    deviance = deviance(fit), null_deviance = fit$null.deviance, df_residual = fit$df.residual, dispersion = s$dispersion,
    response = residuals(fit, "response")[some], pearson = residuals(fit, "pearson")[some],
    deviance_residuals = residuals(fit, "deviance")[some], leverage = hatvalues(fit)[some],
    cooks_distance = cooks.distance(fit)[some], link = link$fit, link_error = link$se.fit,
    HC0 = errors(sandwich(fit)), HC1 = errors(vcovHC(fit, "HC1")), HC2 = errors(vcovHC(fit, "HC2")),
    HC3 = errors(vcovHC(fit, "HC3")), clustered = errors(vcovCL(fit, d$site, type = "HC0")),
    clustered_HC1 = errors(vcovCL(fit, d$site, type = "HC1")))
  if (is.finite(AIC(fit))) expect <- c(expect, aic = AIC(fit), bic = BIC(fit))
  if (attr(terms(fit), "intercept") && all(attr(terms(fit), "order") == 1))
    expect$generalised_vif <- as.matrix(car::vif(fit))[, 1]
  if (is_nb) expect <- c(expect, shape = fit$theta, shape_std_error = fit$SE.theta)
  else if (is_free) expect$dropped <- drop1(fit)$Deviance[-1]
  if (fixed && is_free) expect$profile <- suppressMessages(suppressWarnings(confint(profile(fit, del = 0.1, maxsteps = 40))))
  cases[[name]] <<- list(options = list(...), expect = lapply(expect, unname))
}

each_link <- function(family, links, response, left = response, maker = get(family), ...) for (link in links) {
  start <- c(make.link(link)$linkfun(if (grepl("binomial", family)) 0.35 else mean(d[[response]])), 0, 0, 0, 0)
  fit <- settled(formula = reformulate(c("x", "z", "g"), str2lang(response)), family = maker(link = link), start = start)
  describe(paste(family, left, link), fit, formula = paste(left, "~ x + z + g"), family = tolower(family), link = link)
}
positive <- c("log", "identity", "sqrt", "inverse")
each_link("gaussian", positive, "height")
each_link("Gamma", positive, "amount")
each_link("poisson", positive, "count")
each_link("quasipoisson", "log", "visits")
each_link("binomial", c("logit", "probit", "cloglog"), "event")
each_link("binomial", c("logit", "probit", "cloglog", "log", "identity"), "cbind(hits, misses)", "hits + misses")
each_link("quasibinomial", "logit", "cbind(hits, misses)", "hits + misses")

describe("exposure", settled(formula = claims ~ x * g + offset(log(years)), family = poisson()),
         formula = "claims ~ x * g", family = "poisson", exposure = "years")
describe("offset", settled(formula = event ~ x + g + offset(z), family = binomial("probit")),
         formula = "event ~ x + g", family = "binomial", link = "probit", offset = "z")
describe("spline", settled(formula = count ~ z + bs(x, df = 4), family = poisson()),
         formula = "count ~ z + bs(x, df=4)", family = "poisson")
describe("no intercept", settled(formula = count ~ 0 + g + x, family = poisson()),
         formula = "count ~ 0 + g + x", family = "poisson")
describe("weighted gaussian", settled(formula = height ~ x + g + offset(z), family = gaussian(), weights = w),
         formula = "height ~ x + g", weights = "w", offset = "z")
describe("weighted poisson", settled(formula = count ~ x + g, family = poisson(), weights = w),
         formula = "count ~ x + g", family = "poisson", weights = "w")
describe("proportions", settled(formula = I(hits / trials) ~ x + g, family = binomial(), weights = trials),
         formula = "I(hits / trials) ~ x + g", family = "binomial", weights = "trials")
for (power in c(1.4, 3)) {
  response <- if (power < 2) "cost" else "amount"; name <- paste("tweedie", power)
  fit <- settled(formula = reformulate(c("x", "g", "offset(log(years))"), response), weights = w,
                 family = tweedie(var.power = power, link.power = 0))
  describe(name, fit, formula = paste(response, "~ x + g"), power = power, weights = "w", exposure = "years")
  likelihood <- function(phi) sum(log(dtweedie(d[[response]], mu = fitted(fit), phi = phi / d$w, power = power)))
  cases[[name]]$expect$log_likelihood <- optimize(likelihood, c(0.01, 20), maximum = TRUE, tol = 1e-9)$objective
}
for (link in c("log", "sqrt")) {
  fit <- eval(bquote(glm.nb(visits ~ x + z + g, d, start = c(2, 0, 0, 0, 0), link = .(as.name(link)), control = glm.control(1e-13, 500))))
  describe(paste("negative binomial", link), fit, formula = "visits ~ x + z + g", family = "negative_binomial", link = link)
}

firth <- logistf(event ~ rare + x + g, d, control = logistf.control(1000, gconv = 1e-12, xconv = 1e-12, lconv = 1e-12),
                 plcontrol = logistpl.control(1000, lconv = 1e-12, xconv = 1e-12))
jeffreys <- function(formula, family) summary(glm(formula, family, d, method = "brglmFit", type = "MPL_Jeffreys",
                                                  epsilon = 1e-13, maxit = 5000, slowit = 0.5))$coefficients[, 1:2]
small <- settled(formula = amount ~ x, family = Gamma("log")); large <- settled(formula = amount ~ x + z + g, family = Gamma("log"))
counts <- anova(glm.nb(visits ~ x, d, control = glm.control(1e-13, 500)), glm.nb(visits ~ x + z + g, d, control = glm.control(1e-13, 500)))
others <- list(
  firth_limits = cbind(firth$ci.lower, firth$ci.upper), firth_p_values = firth$prob, firth_dropped = drop1(firth)[, 1],
  firth_logit = jeffreys(event ~ rare + x + g, binomial()), firth_probit = jeffreys(event ~ rare + x + g, binomial("probit")),
  firth_cloglog = jeffreys(event ~ rare + x + g, binomial("cloglog")), firth_log = jeffreys(I(claims * (g != "c")) ~ x + g, poisson()),
  f_test = unlist(anova(small, large, test = "F")[2, c("F", "Pr(>F)")]), negative_binomial_test = unlist(counts[2, 7:8]),
  observation = predict(lm(height ~ x + g, d), d[some, ], interval = "prediction", level = 0.9)[, 2:3])

json <- function(value) jsonlite::toJSON(value, auto_unbox = TRUE, digits = I(10), dataframe = "columns")
entries <- function(values) paste0('"', names(values), '": ', vapply(values, json, ""), collapse = ",\n")
writeLines(c(paste0('{"table": ', json(d), ","), '"cases": {', entries(cases), '},', '"others": {', entries(lapply(others, unname)), "}}"), "glm.json")
