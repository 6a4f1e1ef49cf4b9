# Reference values for nbfast.smooth, the dispersion trend and prior, and filtering.
# Run from the repository's root.
suppressMessages({library(DESeq2); library(locfit)})

source("tests/reference/smooth/store.R")
set.seed(1)

loess_case <- function(x, span, degree) {
  x <- round(x, 4)
  y <- round(sin(x) + rnorm(length(x), sd = 0.3), 3)
  fit <- suppressWarnings(loess(y ~ x, span = span, degree = degree))
  at <- round(seq(min(x) - 0.01, max(x) + 0.01, length.out = 25), 4)
  list(x = x, y = y, span = span, degree = degree, fitted = fitted(fit), at = at,
       predicted = predict(fit, data.frame(x = at)), vertices = sort(c(fit$kd$vert, fit$kd$xi[fit$kd$a > 0])))
}
store("loess", list(
  plain = loess_case(rnorm(150), 0.75, 2),
  lines = loess_case(rexp(120), 0.5, 1),
  wide = loess_case(rnorm(60), 1.5, 2),
  rounded_count = loess_case(runif(100, 0, 5), 0.29, 2),
  few = loess_case(runif(17, 0, 5), 0.33, 2),
  gene_means = loess_case(log10(3 + rnbinom(600, mu = 30, size = 0.5)), 0.33, 2),
  rank_deficient = loess_case(rep(1:6, c(9, 12, 10, 8, 11, 10)), 0.4, 2)
))

local_case <- function(n) {
  x <- round(rnorm(n, 4, 2), 3)
  y <- round(log(0.05 + 3 / exp(x)) + rnorm(n), 3)
  at <- seq(-4, 14, by = 0.5)
  list(x = x, y = y, at = at, predicted = predict(locfit(y ~ x, weights = exp(x)), data.frame(x = at)))
}
store("local", list(many = local_case(400), few = local_case(15)))

lowess_case <- function(y, x = seq_along(y), fraction = 0.2) {
  list(x = x, y = y, fraction = fraction, fitted = lowess(x, y, f = fraction, delta = 0)$y)
}
store("lowess", list(
  hump = lowess_case(rpois(50, 300 - (1:50 - 20)^2 / 4)),
  outliers = lowess_case(rpois(50, 40) + rep(c(0, 500, 0, 900, 0), c(10, 1, 20, 3, 16))),
  mostly_zero = lowess_case(c(rep(0, 35), rpois(15, 20))),
  uneven = lowess_case(round(rt(31, 2), 3), sort(round(rexp(31), 4)), 2 / 3)
))

kernel_case <- function(x) {
  x <- round(x, 4)
  y <- round(x^2 + rnorm(length(x)), 3)
  at <- round(seq(min(x) - 1, max(x) + 1, length.out = 80), 4)
  bandwidth <- bw.SJ(x)
  list(x = x, y = y, at = at, bandwidth = bandwidth,
       smoothed = ksmooth(x, y, "normal", 3 * bandwidth, x.points = at)$y)
}
store("kernel", list(
  skewed = kernel_case(rgamma(700, 2) - 2),
  gapped = kernel_case(c(rnorm(100, -5, 0.1), rnorm(60, 5, 0.3))),
  tied = kernel_case(log10(1 + rnbinom(600, mu = 5, size = 1))),
  even = kernel_case(1:40),
  few = kernel_case(rnorm(5))
))

root_case <- function(f, tolerance) {
  visited <- c()
  found <- uniroot(function(x) { visited <<- c(visited, x); f(x) }, c(0.01, 4), tol = tolerance)
  list(tolerance = tolerance, root = found$root, visited = head(visited, -1))  # the last call repeats the root
}
store("roots", list(
  cubic = root_case(function(x) x^3 - 2 * x - 5, 1e-10),
  steep = root_case(function(x) exp(5 * x) - 3, 1.22e-4),
  flat = root_case(function(x) (x - 1.1)^5, 1e-3),
  hyperbola = root_case(function(x) 1 / x - 7, 0.01),
  step = root_case(function(x) atan(50 * (x - 2.7)), 1e-6)
))

dispersion_case <- function(n_samples, type, relation = function(x) 0.1 + 4 / x, sd = 1, n = 250) {
  dds <- makeExampleDESeqDataSet(n, n_samples, interceptMean = 6,
                                 dispMeanRel = function(x) relation(x) * exp(rnorm(length(x), sd = sd)))
  dds <- suppressMessages(estimateDispersions(estimateSizeFactors(dds), fitType = type, quiet = TRUE))
  genes <- mcols(dds)[mcols(dds)$baseMean > 0, ]
  fit <- attributes(dispersionFunction(dds))
  types <- c("parametric", "local", "mean")
  list(base_mean = genes$baseMean, gene_wise = genes$dispGeneEst, trend = genes$dispFit, df = n_samples - 2,
       asked = match(type, types) - 1, used = match(fit$fitType, types) - 1,
       variance = fit$dispPriorVar, spread = sqrt(fit$varLogDispEsts))
}
store("dispersions", list(
  df1 = dispersion_case(3, "parametric"),
  df2 = dispersion_case(4, "local", sd = 1.5),
  df3 = dispersion_case(5, "parametric"),
  mean = dispersion_case(6, "mean", sd = 1.5, n = 1100),
  odd_df = dispersion_case(11, "parametric"),
  narrow = dispersion_case(12, "parametric", sd = 0),
  rising = dispersion_case(12, "parametric", function(x) 0.01 * sqrt(x), sd = 0.5)
))

matching_case <- function(n) {
  dds <- makeExampleDESeqDataSet(n, 6, betaSD = 1, interceptMean = 6)
  dds <- DESeq(dds, betaPrior = TRUE, modelMatrixType = "standard", fitType = "mean", quiet = TRUE)
  genes <- mcols(dds)[mcols(dds)$baseMean > 0, ]
  list(values = genes$MLE_condition_B_vs_A, weights = 1 / (1 / genes$baseMean + genes$dispFit),
       variance = attr(dds, "betaPriorVar")[2])
}
store("matching", list(many = matching_case(200), few = matching_case(12)))

filter_case <- function(alpha, ...) {
  dds <- DESeq(makeExampleDESeqDataSet(500, 6, ...), fitType = "mean", quiet = TRUE)
  base_mean <- signif(mcols(dds)$baseMean, 3)  # makes ties
  table <- results(dds, alpha = alpha, filter = base_mean)
  list(base_mean = base_mean, p = table$pvalue, alpha = alpha, padj = table$padj,
       threshold = metadata(table)$filterThreshold, unfiltered = p.adjust(table$pvalue, "BH"))
}
store("filtering", list(
  sparse = filter_case(0.1, betaSD = 1.5, interceptMean = 1, interceptSD = 4),
  strict = filter_case(0.01, betaSD = 2, interceptMean = 3, interceptSD = 3),
  null = filter_case(0.1, betaSD = 0)
))
