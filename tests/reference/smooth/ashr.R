# Reference values for nbfast.bulk.ashr, with the settings of DESeq2's lfcShrink. Run from the repository's root.
library(ashr)
source("tests/reference/smooth/store.R")
set.seed(1)

ashr_case <- function(effects, threshold = 0.5) {
  error <- signif(exp(rnorm(length(effects), -1, 0.8)), 4)
  estimate <- signif(rnorm(length(effects), effects, error), 4)
  fit <- ash(estimate, error, mixcompdist = "normal", method = "shrink")
  below <- function(x) as.vector(cdf_post(get_fitted_g(fit), x, set_data(estimate, error)))
  list(estimate = estimate, error = error, grid = get_fitted_g(fit)$sd, weights = get_fitted_g(fit)$pi,
       mean = get_pm(fit), sd = get_psd(fit), lfsr = get_lfsr(fit), svalue = get_svalue(fit),
       threshold = threshold, small = ifelse(get_pm(fit) > 0, below(threshold), 1 - below(-threshold)))
}
store("ashr", list(
  sparse = ashr_case(rnorm(250, sd = 2) * rbinom(250, 1, 0.2)),
  heavy_tails = ashr_case(rt(250, 1.5) / 3),
  null = ashr_case(rep(0, 100)),
  few = ashr_case(c(0, 1, -3))
))
