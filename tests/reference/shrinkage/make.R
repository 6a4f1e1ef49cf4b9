# Rscript tests/reference/shrinkage/make.R, from the root of the repository. It renews R's columns in place.
suppressMessages(library(DESeq2))

for (folder in list.dirs("tests/reference/shrinkage", recursive = FALSE)) {
  path <- function(name) file.path(folder, paste0(name, ".csv.gz"))
  read <- function(name) read.csv(path(name), row.names = 1, stringsAsFactors = TRUE)
  renew <- function(name, columns) {
    table <- read(name)
    table[names(columns)] <- columns
    write.csv(table, gzfile(path(name)))
  }
  samples <- read("samples")
  design <- if (is.null(samples$batch)) ~condition else ~ batch + condition
  dds <- DESeq(DESeqDataSetFromMatrix(as.matrix(read("counts")), samples, design), quiet = TRUE)
  shrink <- function(type, threshold) lfcShrink(
    dds, length(resultsNames(dds)), type = type, svalue = TRUE, lfcThreshold = threshold, quiet = TRUE)

  r <- shrink("apeglm", 0)
  renew("apeglm", list(
    log2FoldChange = r$log2FoldChange, lfcSE = r$lfcSE, svalue = r$svalue,
    svalue_T0.5 = shrink("apeglm", 0.5)$svalue, priorScale = priorInfo(r)$prior.control$prior.scale))
  if (file.exists(path("ashr"))) {
    r <- shrink("ashr", 0)
    renew("ashr", list(
      PosteriorMean = r$log2FoldChange, PosteriorSD = r$lfcSE, svalue = r$svalue,
      svalue_T0.5 = shrink("ashr", 0.5)$svalue))
  }
}
