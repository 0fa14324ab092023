# Times glmnet on the case in a folder. Arguments: folder, task, thresh.
suppressMessages({library(glmnet); library(survival)})
args <- commandArgs(TRUE)
setwd(args[1])
numbers <- function(name) readBin(name, "double", file.size(name) / 8)
settings <- jsonlite::fromJSON("settings", simplifyVector = FALSE)
name <- settings[[1]]; thresh <- as.numeric(args[3])
X <- matrix(numbers("X"), settings[[4]]); y <- drop(matrix(numbers("y"), settings[[4]]))
if (name == "cox") y <- Surv(y[, 1], y[, 2])
tweedie <- quasi(link = "log", variance = list(
  name = "mu^1.5", varfun = function(mu) mu^1.5, validmu = function(mu) all(mu > 0),
  dev.resids = function(y, mu, wt) 4 * wt * (sqrt(y) - sqrt(mu))^2 / sqrt(mu),
  initialize = expression({n <- rep.int(1, nobs); mustart <- y + 0.1 * (y == 0)})))
family <- switch(name, probit = , cloglog = binomial(name), gamma = Gamma("log"), tweedie = tweedie,
                 negative_binomial = MASS::negative.binomial(settings[[3]]), responses = "mgaussian", name)
shared <- list(x = quote(X), y = quote(y), family = family, lambda = numbers("lambdas"), standardize = FALSE,
               type.multinomial = if (settings[[2]] == "outputs") "grouped" else "ungrouped",
               control = list(thresh = thresh, epsnr = 10 * thresh, mxitnr = 500, maxit = 1e8))
if (args[2] == "cv") doParallel::registerDoParallel(cores = parallel::detectCores())
run <- function() {
  if (args[2] == "path") return(do.call("glmnet", shared))
  do.call("cv.glmnet", c(shared, list(foldid = numbers("folds") + 1, parallel = TRUE)))$glmnet.fit
}
times <- c()
while (length(times) < 7 && sum(times) < 1) {
  start <- Sys.time(); fit <- run(); times <- c(times, as.numeric(Sys.time() - start, units = "secs"))
}
coefs <- if (name == "cox") list(rbind(0, coef(fit))) else if (is.list(coef(fit))) coef(fit) else list(coef(fit))
writeBin(c(min(times), unlist(lapply(coefs, function(each) as.vector(as.matrix(each))), use.names = FALSE)), "glmnet-answer")
