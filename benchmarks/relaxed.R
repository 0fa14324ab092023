# Times glmnet's relaxed cross-validation, at its default tolerance, on the problem in a folder. Arguments: folder, family.
suppressMessages(library(glmnet))
args <- commandArgs(TRUE)
setwd(args[1])
numbers <- function(name) readBin(name, "double", file.size(name) / 8)
y <- numbers("y"); X <- matrix(numbers("values"), length(y))
doParallel::registerDoParallel(cores = parallel::detectCores())
times <- c()
while (length(times) < 3 && sum(times) < 5) {
  times <- c(times, system.time(suppressWarnings(
    cv.glmnet(X, y, family = args[2], lambda = numbers("lambdas"), foldid = numbers("folds") + 1, relax = TRUE, parallel = TRUE)
  ))[["elapsed"]])
}
cat(min(times))
