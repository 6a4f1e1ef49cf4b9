# The seven rules of Mayer et al. 2018 for one run: the first that each cell fails, or 0.
first_failed <- function(m, min_genes, n_sd = 3) {
  failed <- ifelse(m$genes < min_genes, 1, 0)
  left <- which(failed == 0)
  m <- m[left, ]
  far <- function(v) abs(v - mean(v)) > n_sd * sd(v)
  off_curve <- function(y, x) far(residuals(loess(log10(y) ~ log10(x), span = 0.5)))
  has <- function(name) name %in% names(m)
  rules <- list(
    if (has("alignment_rate")) m$alignment_rate < mean(m$alignment_rate) - n_sd * sd(m$alignment_rate),
    if (has("reads")) far(log10(m$reads)),
    far(log10(m$umis)),
    if (has("pct_usable_bases")) far(m$pct_usable_bases),
    if (has("reads")) off_curve(m$umis, m$reads),
    off_curve(m$genes, m$umis)
  )
  for (k in rev(seq_along(rules))) failed[left[rules[[k]]]] <- k + 1
  failed
}
