# Rscript tests/reference/deseq/make.R, from the root of the repository. Made with DESeq2 1.52.0.
folder <- "tests/reference/deseq"
source(file.path(folder, "options.R"))

bundled <- function(name, part) read.delim(sprintf("nbfast/datasets/%s_%s.tsv.gz", name, part), row.names = 1)
sheet <- function(name) read.delim(sprintf("nbfast/datasets/%s_samples.tsv", name), row.names = 1)
every <- function(y, n) as.matrix(y[round(seq(1, nrow(y), length.out = n)), ])

simulate <- function(samples, design, n_genes, n_outliers = 0, log_levels = c(0, 7)) {
  x <- model.matrix(design, samples)
  level <- exp(runif(n_genes, log_levels[1], log_levels[2]))
  effects <- matrix(rnorm(n_genes * (ncol(x) - 1), 0, 0.7), n_genes) * (runif(n_genes) < 0.4)
  mu <- level * exp(effects %*% t(scale(x[, -1]) / 2)) * rep(exp(rnorm(nrow(x), 0, 0.3)), each = n_genes)
  y <- matrix(rnbinom(length(mu), mu = mu, size = exp(rnorm(n_genes, 0, 0.6)) / (0.08 + 2 / level)), n_genes)
  outliers <- sample(length(y), n_outliers)
  y[outliers] <- 40 * y[outliers] + 100
  y[c(4, 90), ] <- 0
  storage.mode(y) <- "integer"
  `dimnames<-`(y, list(paste0("g", seq_len(n_genes)), rownames(samples)))
}
named <- function(...) { s <- data.frame(...); `rownames<-`(s, paste0("s", seq_len(nrow(s)))) }

y <- bundled("pasilla", "counts")
treated <- c("condition", "untreated", "treated")
run_options(folder, "pasilla", every(y, 300), sheet("pasilla"), "~ type + condition", "~ type", treated,
            "^(?!weights_beta_prior|at_last|min_mu|rlog_weights_design|.*replace|cooks)")
paired_end <- sheet("pasilla")[sheet("pasilla")$type == "paired-end", ]
run_options(folder, "two_against_two", every(y[, rownames(paired_end)], 300), paired_end, "~ condition", "~ 1",
            treated, "^(stages|default|lrt|beta_prior|normal_by_name|rlog_of_fit)$")
run_options(folder, "many_genes", every(y, 2000), sheet("pasilla"), "~ condition", "~ 1", treated,
            "^vst_(parametric_blind|local_design)$")
y <- bundled("airway", "counts")
run_options(folder, "airway", every(y[rowSums(y) > 0, ], 300), sheet("airway")[1:2], "~ cell + dex", "~ cell",
            c("dex", "untrt", "trt"), "^(stages|default|lrt|beta_prior|by_lists|normal.*)$")

set.seed(1)
samples <- named(group = rep(c("a", "b", "c"), c(9, 7, 4)))
y <- simulate(samples, ~group, 250, 40)
y[7, ] <- c(900L, integer(19))  # Replacement leaves this gene empty.
y[8, ] <- c(40:48, integer(11))  # This one is zero in both of the other groups.
run_options(folder, "mixed_groups", y, samples, "~ group", "~ 1", c("group", "b", "a"),
            "^(stages|default|lrt|weights|lengths|.*replace.*|beta_prior|other.*|normal.*|cooks.*|rlog_of_fit)$")
samples <- named(group = rep(c("a", "b"), c(25, 8)))
run_options(folder, "many_replicates", simulate(samples, ~group, 250, 40), samples, "~ group", "~ 1",
            c("group", "b", "a"), "^(stages|default|never_replace|.*beta_prior|normal.*|use_t|rlog_weights.*)$")
samples <- named(group = rep(c("a", "b"), 6), age = round(runif(12, 20, 70), 1))
run_options(folder, "covariate", simulate(samples, ~ group + age, 250), samples, "~ group + age", "~ group",
            "age", "^(stages|default|lrt|beta_prior|normal_by_name)$")
samples <- named(strain = rep(c("mut", "wt"), each = 9), time = rep(c("t0", "t1", "t2"), 6))
run_options(folder, "interaction", simulate(samples, ~ strain * time, 250, 10), samples, "~ strain * time",
            "~ strain + time", c("time", "t1", "t0"), "^(stages|default|lrt|by_.*|other_levels|at_last_level)$")
samples <- named(batch = rep(c("x", "y"), 20), group = rep(c("a", "b"), each = 20))
y <- simulate(samples, ~ batch + group, 400, 60, c(-2.5, 2))
y[1:3, ] <- y[1:3, ] + 20L  # Median ratios need genes without a zero.
run_options(folder, "sparse", y, samples, "~ batch + group", "~ batch", c("group", "b", "a"),
            "^(default|lrt|min_mu.*|total)$")
samples <- named(group = rep(c("a", "b"), each = 6))
y <- simulate(samples, ~group, 200)
# Genes whose steps do not settle; then an outlier with two larger counts in the other group, and with three.
y[11:13, ] <- rbind(c(0, 0, 0, 200, 0, 700, 0, 0, 0, 0, 0, 0), c(0, 0, 0, 0, 0, 0, 900, 0, 0, 0, 40, 0),
                    c(0, 0, 3000, 0, 0, 0, 1, 0, 0, 0, 0, 0))
y[14:15, ] <- rbind(c(9, 12, 10, 11, 8, 1000, 900, 950, 800, 980, 1100, 1200),
                    c(9, 12, 10, 11, 8, 1000, 900, 950, 800, 1020, 1100, 1200))
storage.mode(y) <- "integer"
run_options(folder, "patchy", y, samples, "~ group", "~ 1", c("group", "b", "a"), "^(stages|default|lrt|cooks_off)$")
