# Regenerates tests/reference/cells/. Run from the repository root, with nbfast importable by `python` (or by
# $PYTHON). Made with R 4.6.2, MASS 7.3-66, glmGamPoi 1.24.0 and sctransform 0.4.3.
suppressMessages({library(Matrix); library(sctransform)})
source("bench/peers/mayer.R")
source("tests/reference/cells_qc.R")

system2(Sys.getenv("PYTHON", "python"), c("tests/cell_cut.py", tempdir()))
given <- function(name) read.csv(file.path(tempdir(), paste0(name, ".csv")), row.names = 1, check.names = FALSE)
store <- function(table, name, digits = 8) {
  table <- as.data.frame(table)
  table[] <- lapply(table, function(x) if (is.double(x)) signif(x, digits) else x)
  file <- gzfile(sprintf("tests/reference/cells/%s.tsv.gz", name), "w")
  write.table(table, file, sep = "\t", quote = FALSE, col.names = NA)
  close(file)
}
counts <- as.matrix(given("counts"))
obs <- given("obs")
obs$umis <- colSums(counts)
obs$umis_per_gene <- obs$umis / colSums(counts > 0)
y <- counts[rowSums(counts > 0) >= 5, ]
# Tables by gene and cell are kept for a few genes, from the rarest to the most abundant, and a few cells.
shown <- rownames(y)[order(rowSums(y))[round(seq(1, nrow(y), length.out = 24))]]
cells <- seq(1, ncol(y), by = 12)

glms <- list(
  poisson = list(y ~ x, poisson()),
  nb = list(y ~ x + umis, MASS::negative.binomial(2.5)),
  offset = list(y ~ x + offset(log(umis)), MASS::negative.binomial(10)),
  factors = list(y ~ f + x + b, poisson())
)
for (name in names(glms)) {
  rows <- sapply(shown[-(1:4)], function(gene) {
    fit <- glm(glms[[name]][[1]], glms[[name]][[2]], cbind(obs, y = y[gene, ]), epsilon = 1e-15, maxit = 200)
    c(deviance = fit$deviance, theta_ml = suppressWarnings(MASS::theta.ml(fit$y, fitted(fit))), coef = coef(fit),
      fitted = fitted(fit)[cells[1:20]], pearson = residuals(fit, "pearson")[cells[1:20]])
  })
  store(t(rows), paste0("glm_", name), 11)
}

designs <- list(default = c("umis", "umis_per_gene"), three = c("umis", "umis_per_gene", "x"),
                factor = c("umis", "umis_per_gene", "b"))
for (name in names(designs)) {
  fit <- mayer(y, obs[designs[[name]]])
  dimnames(fit$residuals) <- dimnames(y)
  store(cbind(fit$genes, residual_variance = apply(fit$residuals, 1, var)), paste0("mayer_", name))
  store(fit$residuals[shown, cells], paste0("mayer_", name, "_residuals"), 6)
}

# A gene without counts in some level has no finite fit, and R smooths over wherever its search stopped.
in_each <- function(level) rowSums(t(rowsum(t(counts), level)) == 0) == 0
everywhere <- counts[in_each(obs$f) & in_each(obs$b), ]
shown <- intersect(shown, rownames(everywhere))
for (flavor in c("v1", "v2")) for (name in c("plain", "number", "factor", "batch")) {
  # sctransform cannot take the median of a factor, and so cannot correct counts for one.
  fit <- suppressWarnings(vst(
    as(if (name %in% c("factor", "batch")) everywhere else counts, "CsparseMatrix"),
    cell_attr = data.frame(x = obs$x, f = factor(obs$f), b = factor(obs$b), row.names = rownames(obs)),
    latent_var = c("log_umi", switch(name, number = "x", factor = "f")), batch_var = if (name == "batch") "b",
    vst.flavor = if (flavor == "v2") "v2", n_genes = NULL, n_cells = ncol(counts), bin_size = nrow(counts),
    return_corrected_umi = name != "factor", verbosity = 0
  ))
  tag <- paste0(flavor, "_", name)
  genes <- data.frame(raw_theta = fit$model_pars[match(rownames(fit$y), rownames(fit$model_pars)), "theta"],
                      fit$gene_attr[rownames(fit$y), c("residual_mean", "residual_variance")],
                      fit$model_pars_fit, check.names = FALSE, row.names = rownames(fit$y))
  store(genes, tag, 7)
  store(fit$y[shown, cells], paste0(tag, "_residuals"), 7)
  if (name != "factor") store(as.matrix(fit$umi_corrected[shown, ]), paste0(tag, "_corrected"))
  if (name == "plain") for (clip in c("default", "seurat")) {
    # Seurat's vars.to.regress: least squares on the clipped residuals.
    limit <- sqrt(ncol(counts) / if (clip == "seurat") 30 else 1)
    clipped <- t(pmin(pmax(fit$y[shown, ], -limit), limit))
    store(t(residuals(lm(clipped ~ x + f, obs)))[, cells], paste0(flavor, "_regressed_", clip), 7)
  }
}

metrics <- given("metrics")
by_run <- unsplit(lapply(split(metrics, metrics$library), first_failed, 500), metrics$library)
store(data.frame(by_run, pooled = first_failed(metrics, 700), strict = first_failed(metrics, 300, 2),
                 counts_only = first_failed(metrics[c("umis", "genes")], 500)), "qc")
