"""What a fit prints."""

from __future__ import annotations

from nbfast.bulk.dispersion.trend import Trend
from nbfast.bulk.fit_state import FitState
from nbfast.core.errors import counted
from nbfast.fitting.block import MIN_MU


def describe_fit(fit: FitState) -> str:
    """Say in a few lines what was fitted and what was chosen on the way."""
    dispersions, factors, min_mu = fit.dispersions(), fit.replaced.factors, fit.replaced.min_mu
    replaced = () if fit.replaced.replacements is None else fit.replaced.replacements.row
    n_samples, n_coefficients = fit.design.matrix.shape
    test = "Wald" if fit.reduced is None else f"likelihood ratio against {fit.reduced.formula or 'a matrix'}"
    facts = {
        "design": f"{fit.design.formula or 'a matrix'} ({counted(n_coefficients, 'coefficient')})",
        "": "\n".join(fit.design.describe()),
        "test": test + (", of fold changes under a normal prior" if fit.settings.beta_prior else ""),
        "size factors": f"{fit.experiment.factor_method}, {factors.min():.3g} to {factors.max():.3g}",
        "mean floor": "" if min_mu == MIN_MU else f"{min_mu:g}",
        "trend": _describe_trend(fit.trend),
        "outliers": (
            f"{counted(int(dispersions['outlier'].sum()), 'gene')} with outlying dispersion; "
            f"{counted(len(replaced), 'count')} replaced in {counted(len(set(replaced)), 'gene')}"
        ),
    }
    title = (
        f"DESeq2 fit of {counted(len(dispersions), 'gene')} ({dispersions['final'].count():,} with counts) "
        f"in {counted(n_samples, 'sample')}"
    )
    return "\n".join(
        [title, *(f"  {name:<14}{line}" for name, text in facts.items() for line in text.splitlines())]
    )


def _describe_trend(trend: Trend) -> str:
    if trend.kind == "parametric":
        return "parametric, dispersion = {:.3g} + {:.3g} / mean".format(*trend.parameters)
    return "local regression" if trend.kind == "local" else f"mean, dispersion = {trend.parameters[0]:.3g}"
