"""Make nbfast/bulk/dispersion/prior_table.npz. Run from the repository's root; needs base R."""

import subprocess

import numpy as np

from nbfast.bulk.dispersion.prior import MAX_TABULATED_DF, MAX_VARIANCE
from nbfast.smooth.loess import loess

SPAN = 0.2  # DESeq2's, for the divergence as a function of the variance

printed = subprocess.check_output(["Rscript", "tests/reference/prior_table.R"], text=True)
rows = np.loadtxt(printed.splitlines(), dtype=np.uint16)
counts = rows.reshape(MAX_TABULATED_DF, -1, rows.shape[1])

# loess is linear in y, so its answers to the unit vectors give its answer to any.
variances = np.linspace(0, MAX_VARIANCE, counts.shape[1])
curves = [loess(variances, unit, span=SPAN).curve for unit in np.eye(len(variances))]
smoother = np.stack([(curve.values, curve.slopes) for curve in curves], axis=-1)
np.savez_compressed(
    "nbfast/bulk/dispersion/prior_table.npz", counts=counts, knots=curves[0].knots, smoother=smoother
)
