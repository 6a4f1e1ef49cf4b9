# Writes small made-up files as salmon, kallisto and RSEM do, and tximport's gene-level summary of them.
# Run from the repository's root: Rscript tests/reference/tximport.R
set.seed(1)
folder <- "tests/reference/tximport"
save <- function(table, name) {
  dir.create(dirname(file.path(folder, name)), recursive = TRUE, showWarnings = FALSE)
  write.table(table, file.path(folder, name), sep = "\t", quote = FALSE, row.names = FALSE)
  file.path(folder, name)
}

transcripts <- sprintf("T%02d.1", 1:16)
genes <- paste0("G", c(7, 7, 7, 2, 2, 3, 4, 4, 5, 5, 6, 1, 1, 8, 9, 9))
# The last transcript is missing from the table, and the first is in it twice.
tx2gene <- data.frame(TXNAME = transcripts[c(1:15, 1)], GENEID = genes[c(1:15, 6)])
invisible(save(tx2gene, "tx2gene.tsv"))

files <- list()
for (sample in c("a", "b", "c")) {
  length <- round(runif(16, 200, 3000), 2)
  count <- round(rgamma(16, 1, 0.02), 2)
  count[7:8] <- 0                      # a gene seen in no sample
  if (sample == "b") count[4:5] <- 0   # a gene missing from one sample
  count[c(6, 11)] <- c(2.5, 3.5)       # halves, which round to the even number
  tpm <- round(1e6 * count / length / sum(count / length), 4)
  rsem_length <- replace(length, 7, 0)
  rsem <- data.frame(transcript_id = transcripts, gene_id = genes, length = 3200, effective_length = rsem_length,
                     expected_count = count, TPM = tpm, FPKM = tpm, IsoPct = 0)
  files$salmon[sample] <- save(
    data.frame(Name = transcripts, Length = 3200, EffectiveLength = length, TPM = tpm, NumReads = count),
    file.path("salmon", sample, "quant.sf"))
  files$kallisto[sample] <- save(
    data.frame(target_id = transcripts, length = 3200, eff_length = length, est_counts = count, tpm = tpm),
    file.path("kallisto", sample, "abundance.tsv"))
  files$rsem[sample] <- save(rsem, file.path("rsem", paste0(sample, ".isoforms.results")))
}

expected <- NULL
for (tool in names(files)) {
  result <- tximport::tximport(files[[tool]], type = tool, txIn = TRUE, tx2gene = tx2gene, dropInfReps = TRUE)
  expected <- rbind(expected, data.frame(
    tool = tool, gene = rownames(result$counts), count = round(result$counts), length = result$length))
}
invisible(save(expected, "expected.tsv"))
