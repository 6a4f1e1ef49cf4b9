"""The likelihood ratio test of a design against one nested in it."""

from __future__ import annotations

import numpy as np

from nbfast.design.build import terms_outside
from nbfast.design.design import Design
from nbfast.inference.outcome import Outcome


def likelihood_ratio_test(statistic: np.ndarray, full: Design, reduced: Design) -> Outcome:
    """A fit with floored means can be less likely than the reduced one. Its p-value is 1."""
    from scipy.special import chdtrc

    p = chdtrc(len(full.names) - len(reduced.names), np.maximum(statistic, 0))
    comparison, design = joint_words(full, reduced)
    method = f"a likelihood ratio test against {design}"
    return Outcome(statistic.copy(), p, "Likelihood ratio", comparison, f"{design} is enough", method, False)


def joint_words(full: Design, reduced: Design) -> tuple[str, str]:
    """Name what a reduced design leaves out, and that design."""
    return (
        f"any effect of {' or '.join(terms_outside(full, reduced))}",
        f"the reduced design {reduced.formula or 'matrix'}",
    )
