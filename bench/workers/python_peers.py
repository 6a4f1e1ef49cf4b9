"""Run one job with PyDESeq2, edgepython or the PyPI port of sctransform, in whichever Python has them."""

import sys
from importlib import metadata, util
from pathlib import Path

import pandas as pd
from protocol import pydeseq2_script, serve

NOT_INSTALLED = 3
TOOL = Path(sys.argv[2]).name
PACKAGE = {"PyDESeq2": "pydeseq2", "NEBULA": "edgepython", "PyPI-sctransform": "sctransform"}.get(TOOL, TOOL)


def fit_and_test(job, inputs):
    return pydeseq2_script("pydeseq2", job, inputs)


def export(stats):
    return stats.results_df.assign(dispersion=stats.dds.var["dispersions"]), None


def deseq(job, inputs):
    return lambda: fit_and_test(job, inputs), export


def quasi_likelihood(job, inputs):
    import edgepython as ep
    from formulaic import model_matrix

    def work():
        design, counts = model_matrix(job["design"], inputs["table"]).to_numpy(), inputs["counts"].to_numpy()
        n_kept = (
            model_matrix(job["reduced"], inputs["table"]).shape[1]
            if "reduced" in job
            else design.shape[1] - 1
        )
        fit = ep.glm_ql_fit(ep.calc_norm_factors(ep.make_dgelist(counts[counts.any(axis=1)])), design)
        return ep.top_tags(ep.glm_ql_ftest(fit, list(range(n_kept, design.shape[1]))), len(counts))

    return work, lambda tags: (pd.DataFrame(tags["table"]), None)


def shrink(job, inputs):
    stats, (factor, level, _) = fit_and_test(job, inputs), job["contrast"]
    return lambda: stats.lfc_shrink(f"{factor}[T.{level}]"), lambda _: export(stats)


def sctransform(job, inputs):
    from sctransform import vst

    cells = inputs["counts"]
    names = list(cells.var_names), list(cells.obs_names)
    return (
        lambda: vst(cells.X.T, *names, vst_flavor=job["flavor"], verbosity=0),
        lambda result: (result["y"][[]], result["y"].to_numpy()),
    )


def mixed(job, inputs):
    from edgepython import glm_sc_fit
    from formulaic import model_matrix

    table, counts = inputs["table"], inputs["counts"].X.T.toarray()
    design = model_matrix(job["design"].rpartition("+")[0], table).to_numpy()
    options = {"sample": table["subject"].to_numpy(), "offset": table["size"].to_numpy(), "cpc": 0}
    return (
        lambda: glm_sc_fit(counts, design=design, verbose=False, **options),
        lambda fit: (pd.DataFrame(fit["coefficients"]), None),
    )


if __name__ == "__main__":
    if util.find_spec(PACKAGE) is None:
        sys.exit(NOT_INSTALLED)
    serve(
        {
            "deseq": quasi_likelihood if TOOL == "edgepython" else deseq,
            "pydeseq2": deseq,
            "shrink": shrink,
            "mixed": mixed,
            "sctransform": sctransform,
        },
        lambda: f"{PACKAGE} {metadata.version(PACKAGE)}",
    )
