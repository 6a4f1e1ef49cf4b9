# Poisson distances and GLM-PCA of the bundled airway counts, by PoiClaClu and glmpca.
# Run from the repository root: Rscript tests/reference/views.R
counts <- as.matrix(read.delim("nbfast/datasets/airway_counts.tsv.gz", row.names = 1))
counts <- counts[seq(1, nrow(counts), 10), ]
distances <- as.matrix(PoiClaClu::PoissonDistance(t(counts))$dd)

set.seed(1)
counts <- counts[rowSums(counts) > 0, ]
settings <- list(penalty = 1, tol = 1e-12, maxIter = 20000)
fit <- glmpca::glmpca(counts, 2, sz = colMeans(counts), optimizer = "fisher", ctl = settings)
table <- data.frame(size = colMeans(counts), fit$factors, distance = unname(distances))
write.csv(signif(table, 10), "tests/reference/views.csv")
