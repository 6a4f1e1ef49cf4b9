"""The mixed model: random effects for repeated measures and for cells."""
