# Write cases to a file that holds one named vector a line.
store <- function(name, cases) {
  flat <- unlist(cases, recursive = FALSE)
  numbers <- vapply(flat, function(v) paste(sub("NA", "nan", sprintf("%.16g", as.numeric(v))), collapse = " "), "")
  file <- gzfile(sprintf("tests/reference/smooth/%s.txt.gz", name), "w")
  writeLines(paste(names(flat), numbers), file)
  close(file)
}
