"""Dispersions: each gene's own, their trend, and the prior around it."""
