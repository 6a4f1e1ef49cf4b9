"""Tests, the adjustment of their p-values, and the table of results."""
