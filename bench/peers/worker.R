# Run one job with R. The protocol and the tasks mirror workers/protocol.py and workers/ours.py.
arguments <- commandArgs(TRUE)
here <- dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE)))
need <- function(package) {
  if (!suppressMessages(require(package, character.only = TRUE, quietly = TRUE))) quit(status = 3)
  paste(package, packageVersion(package))
}
invisible(need("jsonlite"))
path <- function(name) file.path(arguments[1], name)
job <- fromJSON(path("job.json"))
option <- function(name, default) if (is.null(job[[name]])) default else job[[name]]

read_inputs <- function() {
  labels <- list(paste0("g", seq_len(job$shape[1]) - 1), paste0("c", seq_len(job$shape[2]) - 1))
  values <- function(name, type) readBin(path(paste0(name, ".bin")), type, file.size(path(paste0(name, ".bin"))) / 4)
  table <- read.csv(path("table.csv"))
  for (name in names(Filter(is.character, table))) {
    table[[name]] <- factor(table[[name]], unique(table[[name]][order(tolower(table[[name]]), method = "radix")]))
  }
  rownames(table) <- labels[[2]]
  inputs <- list(table = table)
  for (name in c("counts", "weights", "lengths")) if (file.exists(path(paste0(name, ".bin")))) {
    inputs[[name]] <- matrix(values(name, if (name == "counts") "integer" else "double"), job$shape[1], dimnames = labels)
  }
  if (is.null(inputs$counts)) {
    need("Matrix")
    inputs$counts <- sparseMatrix(i = values("indices", "integer") + 1, p = values("indptr", "integer"),
                                  x = as.double(values("data", "integer")), dims = job$shape, dimnames = labels)
  }
  inputs
}

data_set <- function(inputs) {
  design <- as.formula(job$design)
  if (option("as_matrix", FALSE)) design <- model.matrix(design, inputs$table)
  dds <- DESeqDataSetFromMatrix(inputs$counts, inputs$table, design)
  if (!is.null(inputs$weights)) assays(dds)$weights <- inputs$weights
  if (!is.null(inputs$lengths)) assays(dds)$avgTxLength <- inputs$lengths
  dds
}
fit_bulk <- function(inputs) {
  dds <- data_set(inputs)
  if (!is.null(job$n_controls)) dds <- estimateSizeFactors(dds, controlGenes = seq_len(nrow(dds)) <= job$n_controls)
  test <- if (!is.null(job$reduced)) list(test = "LRT", reduced = as.formula(job$reduced))
  do.call(DESeq, c(list(dds, fitType = option("fit_type", "parametric"), sfType = option("size_factors", "ratio"),
                        betaPrior = option("beta_prior", FALSE), quiet = TRUE), test))
}
ask <- function(dds) {
  settings <- list(dds, lfcThreshold = option("lfc_threshold", 0), altHypothesis = option("alternative", "greaterAbs"))
  table <- do.call(results, c(settings, if (!is.null(job$contrast)) list(contrast = job$contrast)))
  if (!is.null(job$shrink)) {
    shrunken <- lfcShrink(dds, contrast = job$contrast, res = table, type = job$shrink, quiet = TRUE)
    table[c("log2FoldChange", "lfcSE")] <- shrunken[c("log2FoldChange", "lfcSE")]
  }
  list(table = data.frame(table, dispersion = dispersions(dds)))
}
as_matrix <- function(values) list(table = data.frame(row.names = rownames(values), n = seq_len(nrow(values))), matrix = values)
as_vector <- function(values) list(table = data.frame(value = values))
sct <- function(inputs, ...) {
  # With `exact`, nothing is sampled and v2 fits one block, which is what nbfast does.
  exact <- if (option("exact", FALSE)) {
    list(n_genes = NULL, n_cells = ncol(inputs$counts), bin_size = if (job$flavor == "v2") nrow(inputs$counts) else 500)
  }
  set.seed(1)
  do.call(sctransform::vst, c(list(inputs$counts, cell_attr = inputs$table, batch_var = job[["batch"]],
                                   vst.flavor = if (job$flavor == "v2") "v2", verbosity = 0, ...), exact))
}
by_gene <- function(counts, f) t(vapply(rownames(counts), function(gene) f(counts[gene, ], gene), numeric(ncol(counts))))
poisson_fit <- function(y, inputs) glm(y ~ ., data = inputs$table, family = poisson)

# Each does its untimed set-up, and returns the work to time.
from_fit <- function(inputs) { dds <- fit_bulk(inputs); function() ask(dds) }
transform <- function(inputs) function() {
  settings <- list(data_set(inputs), blind = option("blind", TRUE), fitType = option("fit_type", "parametric"))
  small <- if (job$task == "vst" && nrow(inputs$counts) < 1000) list(nsub = 100)
  as_matrix(assay(do.call(getExportedValue("DESeq2", job$task), c(settings, small))))
}
tasks <- list(
  deseq = function(inputs) function() ask(fit_bulk(inputs)),
  results = from_fit, shrink = from_fit, vst = transform, rlog = transform,
  edger = function(inputs) function() {
    design <- model.matrix(as.formula(job$design), inputs$table)
    counts <- normLibSizes(DGEList(inputs$counts[rowMeans(inputs$counts) >= 1, ]))
    padj <- p.adjust(glmQLFTest(glmQLFit(counts, design), tail(seq_len(ncol(design)), job$n_tested))$table$PValue, "BH")
    list(table = data.frame(padj = padj[match(rownames(inputs$counts), rownames(counts))]))
  },
  mixed = function(inputs) function() {
    formula <- as.formula(paste("y", job$design, "+ offset(log(size))"))
    one <- function(y) {
      fit <- try(glmmTMB(formula, cbind(inputs$table, y), nbinom2, REML = TRUE), silent = TRUE)
      if (inherits(fit, "try-error") || fit$fit$convergence != 0 || !fit$sdr$pdHess) return(c(NA, NA))
      tail(coef(summary(fit))$cond, 1)[1:2] / log(2)
    }
    list(table = setNames(data.frame(t(apply(as.matrix(inputs$counts), 1, one))), c("log2FoldChange", "lfcSE")))
  },
  size_factors = function(inputs) function() as_vector(estimateSizeFactorsForMatrix(inputs$counts)),
  fpm = function(inputs) { dds <- estimateSizeFactors(data_set(inputs)); function() as_matrix(fpm(dds)) },
  mayer = function(inputs) {
    source(file.path(here, "mayer.R"))
    counts <- as.matrix(inputs$counts)
    function() with(mayer(counts, inputs$table), list(table = genes, matrix = residuals))
  },
  sctransform = function(inputs) function() with(sct(inputs), list(table = data.frame(model_pars_fit), matrix = y)),
  corrected = function(inputs) {
    model <- sct(inputs, return_cell_attr = TRUE, residual_type = "none")
    function() as_matrix(sctransform::correct_counts(model, inputs$counts, verbosity = 0))
  },
  glm = function(inputs) {
    counts <- as.matrix(inputs$counts)
    function() as_matrix(by_gene(counts, function(y, gene) residuals(poisson_fit(y, inputs), "pearson")))
  },
  theta_ml = function(inputs) {
    counts <- as.matrix(inputs$counts)
    mu <- by_gene(counts, function(y, gene) fitted(poisson_fit(y, inputs)))
    function() as_vector(vapply(seq_len(nrow(counts)), function(i) MASS::theta.ml(counts[i, ], mu[i, ]), 0))
  },
  loess = function(inputs) {
    x <- log10(rowSums(inputs$counts) / ncol(inputs$counts))
    y <- log10(rowSums(inputs$counts^2) / ncol(inputs$counts))
    function() as_vector(loess(y ~ x, span = 0.33)$fitted)
  }
)

memory_mb <- function(field) {
  if (!file.exists("/proc/self/status")) return(0)
  as.numeric(gsub("\\D", "", grep(field, readLines("/proc/self/status"), value = TRUE))) / 1000
}
measured <- function(work) {
  force(work)
  gc()
  if (file.exists("/proc/self/clear_refs")) cat("5", file = "/proc/self/clear_refs")
  before <- memory_mb("VmRSS")
  started <- Sys.time()
  result <- suppressMessages(suppressWarnings(work()))
  c(result, seconds = as.numeric(Sys.time() - started, units = "secs"), peak_mb = memory_mb("VmHWM") - before)
}

package <- if (job$task == "edger") "edgeR" else if (job$task == "mixed") "glmmTMB" else if (!is.null(job$design)) "DESeq2" else if (!is.null(job$flavor)) "sctransform" else "MASS"
version <- c(paste("R", getRversion()), need(package), if (identical(job$shrink, "ashr")) need("ashr"),
             if (identical(job$flavor, "v2")) need("glmGamPoi"))
inputs <- read_inputs()
task <- tasks[[job$task]]
timed <- arguments[3] == "timed"
if (timed) {
  rows <- sort(order(-rowSums(inputs$counts))[seq(1, min(1200, nrow(inputs$counts)), switch(package, MASS = 12, glmmTMB = 150, 4))])
  invisible(measured(task(lapply(inputs, function(x) if (is.data.frame(x)) x else x[rows, , drop = FALSE]))))
}
work <- task(inputs)
result <- measured(work)
times <- result$seconds
while (timed && sum(times) < 1.5 && length(times) < 15) times <- c(times, measured(work)$seconds)

out <- function(name) file.path(arguments[2], name)
write.csv(result$table, out("table.csv"))
if (!is.null(result$matrix)) writeBin(as.double(t(as.matrix(result$matrix))), out("matrix.bin"))
write_json(list(seconds = median(times), peak_mb = result$peak_mb, version = paste(version, collapse = ", ")),
           out("outcome.json"), auto_unbox = TRUE, digits = NA)
