"""Regression on either layout of the kernels: dense blocks of genes, or sparse counts."""
