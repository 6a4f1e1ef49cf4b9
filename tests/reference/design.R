# Model matrices and DESeq2's coefficient names for a range of formulas.
# Run from the repository root: Rscript tests/reference/design.R
suppressPackageStartupMessages(library(DESeq2))
library(splines)

set.seed(1)
samples <- expand.grid(g = c("wt", "KO-1"), t = c("0h", "2h", "6h"), b.1 = c("p", "q"), copy = 1:2)
samples$x <- round(runif(nrow(samples), 0.5, 3), 2)
samples$z <- round(rnorm(nrow(samples)), 2)
samples$flag <- sample(rep(c(TRUE, FALSE), nrow(samples) / 2))
counts <- matrix(rnbinom(5 * nrow(samples), mu = 100, size = 10), 5)

formulas <- c(
  "~ 1", "~ g", "~ b.1 + t", "~ g*t", "~ t*g", "~ g + g:t", "~ g/t", "~ (g*b.1)/t", "~ g*t*b.1",
  "~ (g + t + b.1)^2", "~ g*t*b.1 - g:t:b.1", "~ (g + x)*(t + z)", "~ t:g + x + g + t", "~ g*t - g",
  "~ 0 + g + t", "~ t - 1", "~ 0 + x + t + g", "~ 0 + g:t", "~ 0 + g*t", "~ 0 + x:g + t", "~ 0 + x",
  "~ 0 + g + 1", "~ x:t", "~ x*t", "~ x:z + x:g", "~ g + g:t + g:b.1", "~ flag", "~ 0 + flag", "~ flag*g",
  "~ log(x) + log2(x + 1):z + sqrt(x)", "~ log10(x) + log1p(x) + exp(z)", "~ scale(x) + g",
  "~ I(x^2) + I(-z^2/2 + x*z)", "~ poly(x, 1)", "~ poly(x, 3)", "~ g*poly(x, 2)", "~ poly(log(x), 2):t",
  "~ poly(x, degree = 2)", "~ poly(x, 2, raw = TRUE)", "~ as.numeric(x)", "~ g + offset(z)",
  "~ ns(x, df = 3)", "~ ns(x, 1)", "~ g*ns(z, 2)", "~ ns(x, knots = c(1, 2))", "~ ns(log(x), df = 5)",
  "~ bs(x)", "~ bs(x, df = 5)", "~ bs(x, degree = 1, knots = 2)", "~ bs(z, df = 4, degree = 2)"
)

quoted <- function(text) paste0("[", paste0('"', text, '"', collapse = ", "), "]")
cases <- vapply(formulas, function(text) {
  design <- as.formula(text)
  dds <- suppressMessages(DESeqDataSetFromMatrix(counts, samples, design))
  sizeFactors(dds) <- rep(1, ncol(dds))
  dispersions(dds) <- rep(0.1, nrow(dds))
  names <- resultsNames(nbinomWaldTest(dds, quiet = TRUE))
  values <- paste(sprintf("%.13g", model.matrix(design, samples)), collapse = ",")
  sprintf('"%s": {"names": %s, "columns": [%s]}', text, quoted(names), values)
}, "")

write.csv(samples, "tests/reference/design_samples.csv", row.names = FALSE, quote = FALSE)
writeLines(c("{", paste(cases, collapse = ",\n"), "}"), "tests/reference/design.json")
