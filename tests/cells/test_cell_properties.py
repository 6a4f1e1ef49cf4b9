"""Any valid counts and regressors end in finite residuals, or in a refusal whose cause is true."""

from functools import partial

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

import nbfast

quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)

COUNTS = {
    "ordinary": lambda rng, mean: rng.poisson(mean * rng.gamma(2, 0.5, mean.shape)),
    "poisson": lambda rng, mean: rng.poisson(mean),
    "mostly zeros": lambda rng, mean: rng.poisson(mean / 30) + np.eye(len(mean), 1, dtype=int),
    "huge": lambda rng, mean: np.minimum(rng.poisson(1e7 * mean * rng.gamma(1, 1, mean.shape)), 2**31 - 1),
    "spikes": lambda rng, mean: rng.poisson(mean) + 10**6 * (rng.random(mean.shape) < 0.01),
    "equal depths": lambda rng, mean: rng.multinomial(200, mean[:, 0] / mean[:, 0].sum(), mean.shape[1]).T,
    "tied means": lambda rng, mean: rng.permuted(
        np.tile(rng.poisson(2, mean.shape[1]), (len(mean), 1)), axis=1
    ),
    "constant": lambda rng, mean: np.broadcast_to(np.ceil(mean[:, :1]).astype(int), mean.shape),
    "wide depths": lambda rng, mean: rng.poisson(mean * 10 ** rng.uniform(0, 4, mean.shape[1])),
}
REGRESSORS = {
    "normal": lambda rng, y: rng.normal(size=len(y)),
    "heavy tails": lambda rng, y: rng.standard_cauchy(len(y)) ** 3,
    "large": lambda rng, y: 1e9 + 1e6 * rng.random(len(y)),
    "tiny": lambda rng, y: 1e-12 * rng.random(len(y)),
    "separating": lambda rng, y: (y > np.median(y)) * 1.0,
    "one cell": lambda rng, y: np.eye(1, len(y))[0],
    "factor": lambda rng, y: rng.choice(list("abc"), len(y)),
    "rare level": lambda rng, y: np.where(np.arange(len(y)) < 2, "rare", "common"),
}


@st.composite
def problems(draw):
    n_genes = draw(st.sampled_from([40, 12, 150, 5, 3, 2, 1]))
    n_cells = draw(st.sampled_from([60, 17, 400, 8, 5, 3, 2, 1]))
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    mean = np.outer(rng.lognormal(0, 1.5, n_genes), rng.lognormal(0, 0.5, n_cells))
    counts = pd.DataFrame(COUNTS[draw(st.sampled_from(list(COUNTS)))](rng, mean))
    kinds = draw(st.lists(st.sampled_from(list(REGRESSORS)), max_size=3, unique=True))
    table = pd.DataFrame({kind: REGRESSORS[kind](rng, counts.to_numpy()[-1]) for kind in kinds})
    return counts, table if kinds else None


def is_dependent(counts, table, depth=(), batch=None):
    """Whether some column of the design is constant or nearly follows from the others, within a batch."""
    umis = counts.sum()
    derived = {"umis": umis, "per gene": umis / (counts > 0).sum(), "log": np.log(umis.clip(lower=1))}
    columns = [derived[name] for name in depth if derived[name].nunique() > 1]
    design = pd.concat([umis * 0 + 1, *columns, table], axis=1)
    design = pd.get_dummies(design, drop_first=True, dtype=float).to_numpy(float)
    parts = [design] if batch is None else [design[batch == level] for level in set(batch)]
    scaled = [part / np.maximum(np.linalg.norm(part, axis=0), 1e-300) for part in parts]
    return any(np.linalg.matrix_rank(part, 1e-6) < design.shape[1] for part in scaled)


def unless_refused(fit, counts, min_cells=0, is_dependent=lambda: False):
    n_cells, is_seen = (counts > 0).sum(axis=1), (counts > 0).sum(axis=1) >= max(min_cells, 1)
    causes = {
        "No gene can be modelled": lambda: not is_seen.any() or counts.shape[1] < 2,
        "There are no counts in": lambda: not counts.any().all(),
        "Every cell has": lambda: counts.sum().nunique() == 1,
        "The regressors cannot be fitted": is_dependent,
        "Theta is shared": lambda: counts[is_seen].sum(axis=1).nunique() <= 12 or counts.shape[1] <= 8,
        "No S or no G2/M gene": lambda: min((n_cells.iloc[k:4:2] >= 5).sum() for k in (0, 1)) == 0,
        "No other genes are expressed like": lambda: is_seen.sum() < 100,
    }
    try:
        return fit()
    except nbfast.InputError as error:
        assert ". " in str(error), "A refusal gives a cause and a remedy."
        assert any(str(error).startswith(cause) and holds() for cause, holds in causes.items()), error
        return None


def check_model(model):
    if model is None:
        return
    genes, residuals = model.genes, model.residuals(dtype="float64").to_numpy()
    is_modelled = genes["status"].isin(["ok", "fit_failed"]).to_numpy()
    assert genes["status"].notna().all()
    assert np.isfinite(residuals).all()
    assert not residuals[~is_modelled].any()
    assert (genes["theta"][is_modelled] > 0).all()
    assert np.isfinite(model.coefficients[genes["status"] == "ok"].to_numpy()).all()
    if model.regressed_out:
        design = pd.get_dummies(model.regressors[model.regressed_out], dtype=float).assign(one=1)
        np.testing.assert_allclose(residuals @ (design / design.abs().max()), 0, atol=1e-5)
    else:
        assert np.abs(residuals).max() <= model.clip
        np.testing.assert_allclose(genes["residual_variance"], residuals.var(axis=1, ddof=1), 1e-3, 1e-6)
    assert model.corrected_counts().data.min(initial=1) > 0
    assert genes["status"][model.variable_genes()].isin(["ok", "fit_failed"]).all()


@quick
@given(problems())
def test_regularized_nb(problem):
    counts, table = problem
    fit = partial(nbfast.regularized_nb, counts, extra_regressors=table)
    check_model(unless_refused(fit, counts, 3, partial(is_dependent, counts, table, ["umis", "per gene"])))


@quick
@given(problems(), st.sampled_from(["v1", "v2"]), st.booleans(), st.sampled_from([5, 1]))
def test_sctransform(problem, flavor, has_batch, min_cells):
    counts, table = problem
    batch = np.arange(counts.shape[1]) % 2 if has_batch else None
    fit = partial(nbfast.sctransform, counts, flavor=flavor, batch=batch, min_cells=min_cells)
    in_model = partial(is_dependent, counts, depth=["log"] * (flavor == "v1" or has_batch), batch=batch)
    check_model(unless_refused(partial(fit, latent_var=table), counts, min_cells, lambda: in_model(table)))
    if table is not None:
        is_either = partial(max, in_model(None), is_dependent(counts, table))
        check_model(unless_refused(partial(fit, regressors=table), counts, min_cells, is_either))


@quick
@given(problems(), st.sampled_from([np.inf, 5, 0.05]))
def test_glm(problem, theta):
    fit = unless_refused(
        partial(nbfast.glm, *problem, theta=theta), problem[0], 0, partial(is_dependent, *problem)
    )
    if fit is not None:
        assert fit.converged.any() or problem[1] is not None or not problem[0].any(axis=None)
        assert np.isfinite(fit.residuals[fit.converged].to_numpy()).all()
        assert (fit.deviance[fit.converged] >= 0).all()
        assert np.isfinite(fit.fitted[fit.converged].to_numpy()).all()


@quick
@given(problems())
def test_cell_qc_and_cycle(problem):
    counts = problem[0].rename(index=str)
    qc = nbfast.cell_qc(counts, min_genes=1)
    assert qc["keep"].equals(qc["failed_rule"] == 0)
    assert nbfast.cell_qc(counts)["min_genes"].between(1, max((counts > 0).sum().max(), 1)).all()
    scores = unless_refused(
        partial(nbfast.cell_cycle, counts, s_genes=["0", "2"], g2m_genes=["1", "3"]), counts, 5
    )
    assert scores is None or np.isfinite(scores["score"]).all()
