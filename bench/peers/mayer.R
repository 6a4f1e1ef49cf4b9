# The normalization of Mayer et al. 2018, step by step as its methods section gives it.
# `counts` is a dense genes x cells matrix, `regressors` a data frame by cell.
mayer <- function(counts, regressors) {
  design <- model.matrix(~ ., regressors)
  each_gene <- function(f, size) vapply(seq_len(nrow(counts)), f, numeric(size))
  raw_theta <- suppressWarnings(each_gene(function(i) {
    y <- counts[i, ]
    as.numeric(MASS::theta.ml(y, glm(y ~ ., data = regressors, family = poisson)$fitted.values))
  }, 1))
  mean <- rowSums(counts) / ncol(counts)
  smooth <- loess(log10(mean + mean^2 / raw_theta) ~ log10(mean), span = 0.33)$fitted
  theta <- mean^2 / (10^smooth - mean)
  theta[theta <= 0.01 | is.infinite(theta)] <- 0.01
  converged <- logical(nrow(counts))
  coefficients <- matrix(0, nrow(counts), ncol(design))
  residuals <- suppressWarnings(each_gene(function(i) {
    y <- counts[i, ]
    fit <- glm(y ~ ., data = regressors, family = MASS::negative.binomial(theta[i]))
    converged[i] <<- fit$converged
    coefficients[i, ] <<- coef(fit)
    pmin(pmax(residuals(fit, type = "pearson"), -30), 30)
  }, ncol(counts)))
  list(genes = data.frame(raw_theta, theta, converged, coefficients, row.names = rownames(counts)),
       residuals = t(residuals))
}
