"""Reading the files that counting tools write, and writing results."""
