"""Run one job with PyDESeq2, edgepython or the PyPI port of sctransform, in whichever Python has them."""

import sys
from importlib import metadata, util
from pathlib import Path

import pandas as pd
from protocol import serve

NOT_INSTALLED = 3
PACKAGE = {"PyDESeq2": "pydeseq2", "NEBULA": "edgepython"}.get(Path(sys.argv[2]).name, "sctransform")


def fit_and_test(job, inputs):
    from pydeseq2.dds import DeseqDataSet
    from pydeseq2.ds import DeseqStats

    data = DeseqDataSet(
        counts=inputs["counts"].T, metadata=inputs["table"], design=job["design"], n_cpus=1, quiet=True
    )
    data.deseq2()
    stats = DeseqStats(data, contrast=job["contrast"], alpha=0.1, n_cpus=1, quiet=True)
    stats.summary()
    return stats


def export(stats):
    return stats.results_df.assign(dispersion=stats.dds.var["dispersions"]), None


def deseq(job, inputs):
    return lambda: fit_and_test(job, inputs), export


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
        {"deseq": deseq, "shrink": shrink, "mixed": mixed, "sctransform": sctransform},
        lambda: f"{PACKAGE} {metadata.version(PACKAGE)}",
    )
