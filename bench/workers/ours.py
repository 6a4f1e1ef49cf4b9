"""Run one job with nbfast. The tasks mirror those of peers/worker.R."""

import numpy as np
import pandas as pd
from protocol import pydeseq2_script, serve

import nbfast
from nbfast.design.build import build_design
from nbfast.design.contrast import resolve_contrast


def pick(job, *names):
    return {name: job[name] for name in names if name in job}


def fit_bulk(job, inputs):
    design, counts = job["design"], inputs["counts"]
    if job.get("as_matrix"):
        design = build_design(design, inputs["table"]).matrix
    options = pick(job, "reduced", "fit_type", "size_factors", "beta_prior") | pick(
        inputs, "weights", "lengths"
    )
    if "n_controls" in job:
        options["control_genes"] = counts.index[: job["n_controls"]]
    return nbfast.deseq(counts, inputs["table"], design, **options)


def ask(fit, job):
    return fit.results(job.get("contrast"), **pick(job, "shrink", "lfc_threshold", "alternative"))


def export_results(fit, table, job, counts):
    """Add the dispersion, and mark the genes whose contrast runs away in R, by a rank test of its own."""
    matrix, contrast = fit.design.matrix, resolve_contrast(fit.design, job.get("contrast")).vector
    runaway = np.zeros(len(table), bool)
    for row in fit.state.rows[fit.state.estimates.fell_back]:
        nonzero = matrix[counts.iloc[row].to_numpy() > 0]
        runaway[row] = np.linalg.matrix_rank(np.vstack([nonzero, contrast])) > np.linalg.matrix_rank(nonzero)
    return table.assign(dispersion=fit.dispersions["final"], runaway=runaway), None


def deseq(job, inputs):
    def work():
        fit = fit_bulk(job, inputs)
        return fit, ask(fit, job)

    return work, lambda result: export_results(*result, job, inputs["counts"])


def pydeseq2(job, inputs):
    def export(stats):
        return stats.results_df.assign(dispersion=stats.dds.var["dispersions"]), None

    return lambda: pydeseq2_script("nbfast.pydeseq2", job, inputs), export


def from_fit(job, inputs):
    fit = fit_bulk(job, inputs)
    return lambda: ask(fit, job), lambda table: export_results(fit, table, job, inputs["counts"])


def mixed(job, inputs):
    def work():
        table, options = inputs["table"], pick(job, "moderate")
        return nbfast.mixed(
            inputs["counts"], table, job["design"], size_factors=table["size"], **options
        ).results()

    return work, lambda table: (table[["log2FoldChange", "lfcSE"]], None)


def as_matrix(frame):
    return frame[[]], frame.to_numpy()


def transform(job, inputs):
    function, options = getattr(nbfast, job["task"]), pick(job, "blind", "fit_type")
    return lambda: function(inputs["counts"], inputs["table"], job["design"], **options), as_matrix


def size_factors(_job, inputs):
    return lambda: nbfast.size_factors(inputs["counts"]), lambda factors: (factors.to_frame("value"), None)


def fpm(job, inputs):
    return fit_bulk(job, inputs).fpm, as_matrix


def fit_cells(job, inputs):
    if job["task"] == "mayer":
        return nbfast.regularized_nb(inputs["counts"], inputs["table"], min_cells=1)
    return nbfast.sctransform(inputs["counts"], **pick(job, "flavor", "batch"))


def normalize(job, inputs):
    def work():
        model = fit_cells(job, inputs)
        return model, model.residuals(genes=model.theta.notna())

    return work, lambda result: (result[0].theta.dropna().to_frame(), result[1].to_numpy().T)


def corrected(job, inputs):
    model = fit_cells(job, inputs)
    kept = model.theta.notna().to_numpy()
    return model.corrected_counts, lambda counts: (model.genes.loc[kept, []], counts[:, kept].T.toarray())


def glm(_job, inputs):
    def work():
        return nbfast.glm(inputs["counts"], inputs["table"]).residuals

    return work, lambda residuals: as_matrix(residuals.T)


def theta_ml(_job, inputs):
    mu = nbfast.glm(inputs["counts"], inputs["table"]).fitted
    return lambda: nbfast.theta_ml(inputs["counts"], mu), lambda theta: (theta.to_frame("value"), None)


def loess(_job, inputs):
    counts = inputs["counts"].X.astype(np.float64)
    x, y = (np.log10(np.asarray(m.sum(axis=0)).ravel() / counts.shape[0]) for m in (counts, counts.power(2)))
    return lambda: nbfast.loess(x, y, 0.33).fitted, lambda fitted: (pd.DataFrame({"value": fitted}), None)


TASKS = {
    "deseq": deseq,
    "pydeseq2": pydeseq2,
    "results": from_fit,
    "shrink": from_fit,
    "mixed": mixed,
    "vst": transform,
    "rlog": transform,
    "size_factors": size_factors,
    "fpm": fpm,
    "mayer": normalize,
    "sctransform": normalize,
    "corrected": corrected,
    "glm": glm,
    "theta_ml": theta_ml,
    "loess": loess,
}

if __name__ == "__main__":
    serve(TASKS, lambda: f"nbfast {nbfast.__version__}")
