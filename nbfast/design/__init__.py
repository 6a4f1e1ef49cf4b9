"""Formulas, factors and contrasts, for samples and cells alike."""
