# What `nbfast deseq COUNTS SAMPLES --design '~ cell + dex' --contrast dex trt untrt --no-report` does.
suppressMessages(library(DESeq2))
files <- commandArgs(TRUE)
counts <- as.matrix(read.delim(files[1], row.names = 1))
samples <- read.delim(files[2], row.names = 1, stringsAsFactors = TRUE)
fit <- DESeq(DESeqDataSetFromMatrix(counts, samples, ~ cell + dex), quiet = TRUE)
write.table(results(fit, contrast = c("dex", "trt", "untrt")), files[3], sep = "\t", quote = FALSE)
