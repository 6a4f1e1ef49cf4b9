"""Single-cell quality control and normalization."""
