# Simulated counts with glmmTMB's REML fits of them, and limma's removeBatchEffect of some values.
# Run from the repository root: Rscript tests/reference/mixed.R
suppressPackageStartupMessages(library(glmmTMB))

set.seed(1)
folder <- "tests/reference/mixed"
dir.create(folder, showWarnings = FALSE)
keep <- function(table, name) write.csv(table, gzfile(file.path(folder, paste0(name, ".csv.gz"))), row.names = FALSE)

study <- function(name, formula, n_subjects, n_rows, n_genes, log_mean, dispersion) {
  rows <- expand.grid(row = seq_len(n_rows), subject = sprintf("s%02d", seq_len(n_subjects)))
  rows$arm <- c("a", "b")[1 + as.integer(rows$subject) %% 2]
  rows$visit <- c("early", "late")[1 + rows$row %% 2]
  rows$site <- sprintf("site%d", sample(6, nrow(rows), TRUE))
  rows$x <- round(rnorm(nrow(rows)), 3)
  rows$size <- round(rlnorm(nrow(rows), 0, 0.4), 3)
  effects <- function(groups, sd) rnorm(nlevels(factor(groups)), 0, sd)[factor(groups)]
  counts <- replicate(n_genes, with(rows, {
    logs <- rnorm(1, log_mean) + rnorm(1, 0, 0.4) * (visit == "late") + effects(subject, 0.4) +
      effects(paste(subject, visit), 0.15) + effects(site, 0.2 * (name == "crossed")) + effects(subject, 0.3 * (name == "slope")) * x
    rnbinom(length(logs), mu = size * exp(logs), size = 1 / dispersion)
  }))
  fits <- apply(counts, 2, function(y) {
    model <- as.formula(paste("y", formula, "+ offset(log(size))"))
    fit <- suppressWarnings(glmmTMB(model, cbind(rows, y), nbinom2, REML = TRUE))
    if (fit$fit$convergence != 0 || !fit$sdr$pdHess) c(NA, NA) else tail(coef(summary(fit))$cond, 1)[1:2] / log(2)
  })
  keep(cbind(rows, gene = counts), name)
  keep(data.frame(formula, log2FoldChange = signif(fits[1, ], 7), lfcSE = signif(fits[2, ], 7)), paste0(name, "_fits"))
}

study("between", "~ arm + (1 | subject)", 12, 3, 40, 4, 0.1)
study("interaction", "~ arm * visit + (1 | subject)", 10, 4, 40, 4, 0.1)
study("crossed", "~ visit + (1 | subject) + (1 | site)", 12, 4, 30, 4, 0.1)
study("slope", "~ x + (1 | subject) + (0 + x | subject)", 12, 4, 30, 4, 0.1)
study("cells", "~ x + visit + (1 | subject/visit)", 8, 100, 20, 0, 0.4)

samples <- data.frame(group = rep(c("a", "b"), 6), batch = rep(c("p", "q", "r"), c(3, 4, 5)), rin = round(runif(12, 5, 9), 2))
values <- matrix(round(rnorm(60), 3), 5)
without <- limma::removeBatchEffect(values, samples$batch, covariates = samples$rin, design = model.matrix(~group, samples))
keep(cbind(samples, value = t(values), without = t(without)), "batches")
