"""Small experiments to draw, and ways to read what was drawn."""

import numpy as np
import pandas as pd
from anndata import AnnData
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
