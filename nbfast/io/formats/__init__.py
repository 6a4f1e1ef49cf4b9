"""A file for each tool that writes counts."""
