"""Small experiments to draw, and ways to read what was drawn."""

import numpy as np
import pandas as pd
from anndata import AnnData, settings
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import nbfast

AWKWARD = [
    "</script><script>window.hit=1</script>",
    "<img src=x onerror=window.hit=1>",
    r"$\x$",
    '"it\'s" & {{7*7}}',
    "Größe 細胞",
    "_under",
]


def experiment(n_genes=300, n_per_group=3, levels=("A", "B"), n_changed=20):
    """The first genes are 16 times higher in the second group, and the last has no counts."""
    rng = np.random.default_rng(1)
    group = np.repeat(levels, n_per_group)
    means = np.outer(np.exp(rng.uniform(2, 7, n_genes)), np.ones(len(group)))
    means[:n_changed, group == levels[1]] *= 16
    means[-1] = 0
    size = 1 / (0.03 + 2 / (1 + means.mean(axis=1, keepdims=True)))
    samples = pd.DataFrame({"group": group}, [f"s{i}" for i in range(len(group))])
    counts = rng.negative_binomial(size, size / (size + means))
    return pd.DataFrame(counts, [f"g{i}" for i in range(n_genes)], samples.index), samples


def awkward_fit(n_genes=300):
    """Samples in rows, with markup in the names of genes, symbols, samples and levels."""
    counts, samples = experiment(n_genes, levels=(AWKWARD[5], AWKWARD[1]))
    genes = pd.DataFrame({"symbol": [*AWKWARD, *(f"Sym{i}" for i in range(6, n_genes))]})
    genes.index = [*(f"id {name}" for name in AWKWARD), *counts.index[6:]]
    cells = AnnData(counts.to_numpy().T, obs=samples.set_axis(AWKWARD), var=genes)
    return nbfast.deseq(cells, design="~ group", reference={"group": AWKWARD[5]})


def new_axes(n=None):
    figure = Figure((6 if n is None else 12, 5))
    FigureCanvasAgg(figure)
    return figure.subplots(1, n or 1)


def drawn_points(ax, color=None):
    lines = [
        line for line in ax.lines if line.get_linestyle() == "None" and color in (None, line.get_color())
    ]
    return np.concatenate([line.get_xydata() for line in lines])


def legend_labels(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def umi_counts():
    """200 genes by 300 cells. The first ten genes mark a tenth of the cells, and the last has no counts."""
    rng = np.random.default_rng(2)
    means = np.outer(np.exp(rng.uniform(-2, 2, 200)), rng.lognormal(0, 0.4, 300))
    means[:10, :30] += 15 * means[:10, :30]
    means[-1] = 0
    counts = rng.poisson(means * rng.gamma(10, 0.1, means.shape))
    return pd.DataFrame(counts, [f"g{i}" for i in range(200)], [f"c{i}" for i in range(300)])


def cell_metrics(n_cells=1800):
    """All five metrics, with heavy tails, in runs of different depth that have markup for names."""
    rng = np.random.default_rng(3)
    run, noise = np.arange(n_cells) % len(AWKWARD), rng.standard_t(5, (5, n_cells))
    reads = 30_000 * np.exp(0.1 * run + 0.3 * noise[0])
    umis = reads / 10 * np.exp(0.1 * noise[1])
    return pd.DataFrame(
        {
            "reads": reads.round(),
            "alignment_rate": 0.8 + 0.01 * noise[2],
            "pct_usable_bases": 0.5 + 0.02 * noise[3],
            "umis": umis.round(),
            "genes": (1.8 * umis**0.8 * np.exp(0.05 * noise[4])).round(),
            "run": np.array(AWKWARD)[run],
        },
        [f"c{i}" for i in range(n_cells)],
    )


def write_cells(path):
    with settings.override(allow_write_nullable_strings=True):  # Names are such strings under pandas 3.
        AnnData(umi_counts().T).write_h5ad(path)
