# Run DESeq2 with each option on one data set. tests/deseq_reference.py makes the same calls in nbfast.
suppressMessages(library(DESeq2))

# Values from 0 to 1 for each gene and sample, by a rule that Python can repeat.
pattern <- function(y) (row(y) * 37 + col(y) * 101 + row(y) * col(y) * 7) %% 97 / 96
# DESeq2 stops with an error if all of a gene's counts have weight 0, so rare genes get no zeros.
some_weights <- function(y) {
  u <- pattern(y)
  ifelse(u < 0.04 & rowSums(y > 0) > 3, 0, ifelse(u < 0.08, 0.004, 2 * u))
}
some_factors <- function(y) 0.6 + seq_len(ncol(y)) %% 5 / 4
some_lengths <- function(y) 500 + 10 * (row(y) %% 200) + 400 * pattern(y)

# `contrast` has the reference level as its denominator. Only cases that match `wanted` are run.
run_options <- function(folder, name, y, samples, design, reduced, contrast, wanted = ".") {
  stem <- file.path(folder, name)
  write.csv(y, gzfile(paste0(stem, "_counts.csv.gz")), quote = FALSE)
  write.csv(samples, paste0(stem, "_samples.csv"), quote = FALSE)
  out <- gzfile(paste0(stem, ".txt.gz"), "w", compression = 9)
  on.exit(close(out))
  writeLines(paste(c(design, reduced, contrast), collapse = "\t"), out)
  for (n in names(samples)) if (is.character(samples[[n]]))
    samples[[n]] <- factor(samples[[n]], sort(unique(samples[[n]]), method = "radix"))
  design <- as.formula(design)
  reduced <- as.formula(reduced)

  precise <- c("baseMean", "size_factors", "values")
  case <- function(case, fields) if (grepl(wanted, case, perl = TRUE)) for (field in names(fields)) {
    digits <- if (field %in% precise) "%.11g" else "%.7g"
    text <- sub("^NA$", "nan", sprintf(digits, as.numeric(fields[[field]])))
    writeLines(paste(case, field, paste(text, collapse = " ")), out)
  }
  fresh <- function(counts = y) DESeqDataSetFromMatrix(counts, samples, design)
  with_assay <- function(assay, values) {
    dds <- fresh()
    assay(dds, assay, withDimnames = FALSE) <- values
    dds
  }
  run <- function(dds = fresh(), ...) DESeq(dds, quiet = TRUE, ...)
  test <- function(dds, ...)
    if (length(contrast) == 3) results(dds, contrast, ...) else results(dds, name = contrast, ...)
  # The genes whose steps did not settle, and that R handed to its optimizer.
  optimized <- function(dds) mcols(dds)$betaIter == 100
  table <- function(dds, result = test(dds)) c(
    as.list(result), list(final = dispersions(dds), optimized = optimized(dds)),
    list(size_factors = if (is.null(sizeFactors(dds))) normalizationFactors(dds)[1:5, ] else sizeFactors(dds)))
  only <- function(result) as.list(result)[-1]

  fit <- run()
  trend <- dispersionFunction(fit)
  case("stages", list(
    gene_wise = mcols(fit)$dispGeneEst, trend = mcols(fit)$dispFit, outlier = mcols(fit)$dispOutlier,
    prior = c(attr(trend, "dispPriorVar"), sqrt(attr(trend, "varLogDispEsts"))), coefficients = coef(fit),
    max_cooks = mcols(fit)$maxCooks))
  if (!is.null(assays(fit)$replaceCounts)) {
    changed <- which(t(assays(fit)$replaceCounts != y))
    case("stages", list(replaced = changed - 1, replacement = t(assays(fit)$replaceCounts)[changed]))
  }

  case("default", table(fit))
  case("lrt", {
    dds <- run(test = "LRT", reduced = reduced)
    c(table(dds), list(max_cooks = mcols(dds)$maxCooks))
  })
  case("lrt_intercept", table(run(test = "LRT", reduced = ~1)))
  case("lrt_then_wald", only(test(run(test = "LRT", reduced = reduced), test = "Wald")))
  case("local", table(run(fitType = "local")))
  case("mean", table(run(fitType = "mean")))
  case("poscounts", table(run(sfType = "poscounts")))
  case("control_genes", table(run(estimateSizeFactors(fresh(), controlGenes = seq(1, nrow(y), 3)))))
  case("given_vector", table(run(`sizeFactors<-`(fresh(), value = some_factors(y)))))
  case("given_matrix", table(run(`normalizationFactors<-`(fresh(), value = 0.5 + pattern(y)))))
  case("lengths", table(run(with_assay("avgTxLength", some_lengths(y)))))
  case("lengths_poscounts", table(run(with_assay("avgTxLength", some_lengths(y)), sfType = "poscounts")))
  weighted <- with_assay("weights", some_weights(y))
  case("weights", table(run(weighted)))
  case("weights_lrt", table(run(weighted, test = "LRT", reduced = ~1)))
  case("weights_t", table(run(weighted, useT = TRUE, minReplicatesForReplace = Inf)))
  case("weights_beta_prior", table(run(weighted, betaPrior = TRUE)))
  case("min_mu", table(run(minmu = 1e-6, minReplicatesForReplace = Inf)))
  case("min_mu_lrt", table(run(minmu = 1e-6, minReplicatesForReplace = Inf, test = "LRT", reduced = reduced)))
  totals <- colSums(y) / exp(mean(log(colSums(y))))
  case("total", table(run(`sizeFactors<-`(fresh(), value = totals))))
  case("use_t", table(run(useT = TRUE, minReplicatesForReplace = Inf)))
  case("replace_from_3", table(run(minReplicatesForReplace = 3)))
  case("never_replace", table(run(minReplicatesForReplace = Inf)))
  case("beta_prior", table(run(betaPrior = TRUE)))
  case("matrix_lrt", {
    dds <- run(full = model.matrix(design, samples), reduced = model.matrix(reduced, samples), test = "LRT")
    table(dds, results(dds))
  })
  case("matrix", { dds <- run(full = model.matrix(design, samples)); table(dds, results(dds)) })

  case("at_last_level", only(results(fit, list(c("time_t1_vs_t0", "strainwt.timet1")))))

  names <- resultsNames(fit)
  p <- length(names)
  case("by_name", only(results(fit, name = names[p])))
  case("by_vector", only(results(fit, c(0, seq_len(p - 1) / 2))))
  if (p > 2) case("by_lists", only(results(fit, list(names[p], names[p - 1]))))
  if (length(contrast) == 3) {
    case("reversed", only(results(fit, contrast[c(1, 3, 2)])))
    others <- c(contrast[1], rev(levels(samples[[contrast[1]]]))[1:2])
    if (others[3] != contrast[3]) {
      case("other_levels", only(results(fit, others)))
      case("other_levels_weights", { dds <- run(weighted); table(dds, results(dds, others)) })
      for (alternative in c("greater", "lessAbs"))
        case(paste0("other_levels_", alternative),
             only(results(fit, others, lfcThreshold = 0.4, altHypothesis = alternative)))
      case("other_levels_beta_prior", only(results(run(betaPrior = TRUE), others)))
      case("other_levels_normal", only(lfcShrink(fit, contrast = others, type = "normal", quiet = TRUE)))
    }
    case("normal_by_levels", only(lfcShrink(fit, contrast = contrast, type = "normal", quiet = TRUE)))
  }
  case("normal_by_name", only(lfcShrink(fit, coef = p, type = "normal", quiet = TRUE)))
  alternatives <- c("greaterAbs", "greaterAbs2014", "greaterAbsUPSHOT", "lessAbs", "greater", "less")
  case("threshold_t", {
    dds <- run(useT = TRUE, minReplicatesForReplace = Inf)
    table(dds, test(dds, lfcThreshold = 0.4))
  })
  for (alternative in alternatives)
    case(paste0("threshold_", alternative), only(test(fit, lfcThreshold = 0.4, altHypothesis = alternative)))
  case("cooks_given", only(test(fit, cooksCutoff = 0.7)))
  case("cooks_off", only(test(fit, cooksCutoff = FALSE)))
  case("filter_off", only(test(fit, independentFiltering = FALSE)))
  case("alpha", only(test(fit, alpha = 0.01)))

  # Tables of genes by samples are stored for the first and last sample.
  ends <- c(1, ncol(y))
  values <- function(x) list(values = (if (is.matrix(x)) x else assay(x))[, ends])
  stabilize <- if (sum(rowMeans(counts(fit, normalized = TRUE)) > 5) >= 1000) vst else varianceStabilizingTransformation
  for (type in c("parametric", "local", "mean")) for (blind in c(TRUE, FALSE)) {
    suffix <- paste0(type, if (blind) "_blind" else "_design")
    case(paste0("vst_", suffix), values(stabilize(fresh(), blind = blind, fitType = type)))
    case(paste0("rlog_", suffix), values(rlog(fresh(), blind = blind, fitType = type)))
  }
  case("vst_of_fit", values(stabilize(fit, blind = FALSE)))
  case("rlog_of_fit", values(rlog(fit, blind = FALSE)))
  with_lengths <- estimateSizeFactors(with_assay("avgTxLength", some_lengths(y)))
  case("vst_lengths", values(stabilize(with_lengths, fitType = "local")))
  case("rlog_lengths", values(rlog(with_lengths)))
  case("vst_weights", values(stabilize(weighted)))
  # Where the steps never settle they can be chaotic, so that rounding decides R's value.
  with_wandering <- function(f) {
    found <- assay(f(weighted))
    nudged <- assay(f(with_assay("weights", some_weights(y) * (1 + 1e-12 * pattern(y)))))
    c(values(found), list(wanders = rowSums(abs(found - nudged) > 1e-6) > 0))
  }
  case("rlog_weights", with_wandering(rlog))
  case("rlog_weights_design", with_wandering(function(dds) rlog(run(dds), blind = FALSE)))
  new <- fresh((row(y) %% 7L == 0) + unname(y)[, rev(seq_len(ncol(y)))] %/% 2L)
  sizeFactors(new) <- some_factors(y) / 2
  case("vst_frozen", {
    old <- estimateDispersionsFit(estimateDispersionsGeneEst(estimateSizeFactors(fresh())))
    suppressMessages(dispersionFunction(new) <- dispersionFunction(old))
    values(varianceStabilizingTransformation(new, blind = FALSE))
  })
  case("rlog_frozen", {
    old <- rlog(fit, blind = FALSE)
    mcols(new)$dispFit <- mcols(fit)$dispFit
    values(rlog(new, FALSE, intercept = mcols(old)$rlogIntercept, betaPriorVar = attr(old, "betaPriorVar")))
  })
  case("scaled_normalized", values(counts(fit, normalized = TRUE)))
  mcols(fit)$basepairs <- some_lengths(y)[, 1]
  for (robust in c(TRUE, FALSE)) {
    suffix <- if (robust) "" else "_totals"
    case(paste0("scaled_fpm", suffix), values(fpm(fit, robust)))
    case(paste0("scaled_fpkm", suffix), values(fpkm(fit, robust)))
    case(paste0("scaled_fpm_lengths", suffix), values(fpm(with_lengths, robust)))
    case(paste0("scaled_fpkm_lengths", suffix), values(fpkm(with_lengths, robust)))
  }
}
