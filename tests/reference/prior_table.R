# Print the simulated histograms of log dispersion residuals: a row for each degree of freedom and variance.
breaks <- seq(-10, 10, by = 0.5)
for (df in 1:3) {
  set.seed(2)
  for (variance in seq(0, 8, length.out = 200)) {
    z <- log(rchisq(1e4, df)) + rnorm(1e4, 0, sqrt(variance)) - log(df)
    cat(hist(z[abs(z) < 10], breaks, plot = FALSE)$counts, "\n")
  }
}
