"""Priors on fold changes."""
