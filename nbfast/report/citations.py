"""The papers that a methods paragraph can cite."""

from __future__ import annotations

from typing import NamedTuple


class Paper(NamedTuple):
    short: str
    full: str
    doi: str


PAPERS = {
    "deseq2": Paper(
        "Love et al. 2014",
        "Love MI, Huber W, Anders S (2014). Moderated estimation of fold change and dispersion for RNA-seq "
        "data with DESeq2. Genome Biology 15:550.",
        "10.1186/s13059-014-0550-8",
    ),
    "deseq": Paper(
        "Anders and Huber 2010",
        "Anders S, Huber W (2010). Differential expression analysis for sequence count data. Genome Biology "
        "11:R106.",
        "10.1186/gb-2010-11-10-r106",
    ),
    "tximport": Paper(
        "Soneson et al. 2015",
        "Soneson C, Love MI, Robinson MD (2015). Differential analyses for RNA-seq: transcript-level "
        "estimates improve gene-level inferences. F1000Research 4:1521.",
        "10.12688/f1000research.7563.1",
    ),
    "fdr": Paper(
        "Benjamini and Hochberg 1995",
        "Benjamini Y, Hochberg Y (1995). Controlling the false discovery rate: a practical and powerful "
        "approach to multiple testing. Journal of the Royal Statistical Society B 57:289–300.",
        "10.1111/j.2517-6161.1995.tb02031.x",
    ),
    "filtering": Paper(
        "Bourgon et al. 2010",
        "Bourgon R, Gentleman R, Huber W (2010). Independent filtering increases detection power for "
        "high-throughput experiments. PNAS 107:9546–9551.",
        "10.1073/pnas.0914005107",
    ),
    "pooling": Paper(
        "Tusher et al. 2001",
        "Tusher VG, Tibshirani R, Chu G (2001). Significance analysis of microarrays applied to the ionizing "
        "radiation response. PNAS 98:5116–5121.",
        "10.1073/pnas.091062498",
    ),
    "shuffling": Paper(
        "Winkler et al. 2014",
        "Winkler AM, Ridgway GR, Webster MA, Smith SM, Nichols TE (2014). Permutation inference for the "
        "general linear model. NeuroImage 92:381–397.",
        "10.1016/j.neuroimage.2014.01.060",
    ),
    "apeglm": Paper(
        "Zhu et al. 2019",
        "Zhu A, Ibrahim JG, Love MI (2019). Heavy-tailed prior distributions for sequence count data: "
        "removing the noise and preserving large differences. Bioinformatics 35:2084–2092.",
        "10.1093/bioinformatics/bty895",
    ),
    "ashr": Paper(
        "Stephens 2017",
        "Stephens M (2017). False discovery rates: a new deal. Biostatistics 18:275–294.",
        "10.1093/biostatistics/kxw041",
    ),
    "mayer": Paper(
        "Mayer et al. 2018",
        "Mayer C, Hafemeister C, Bandler RC, et al. (2018). Developmental diversification of cortical "
        "inhibitory interneurons. Nature 555:457–462.",
        "10.1038/nature25999",
    ),
    "sctransform": Paper(
        "Hafemeister and Satija 2019",
        "Hafemeister C, Satija R (2019). Normalization and variance stabilization of single-cell RNA-seq "
        "data using regularized negative binomial regression. Genome Biology 20:296.",
        "10.1186/s13059-019-1874-1",
    ),
    "sctransform2": Paper(
        "Choudhary and Satija 2022",
        "Choudhary S, Satija R (2022). Comparison and evaluation of statistical error models for scRNA-seq. "
        "Genome Biology 23:27.",
        "10.1186/s13059-021-02584-9",
    ),
}


class Bibliography:
    """Remembers what a page cites, so that it lists those papers and no others."""

    def __init__(self) -> None:
        self._cited: set[Paper] = set()

    def cite(self, *keys: str) -> str:
        self._cited.update(PAPERS[key] for key in keys)
        return f"({'; '.join(PAPERS[key].short for key in keys)})"

    def papers(self) -> list[Paper]:
        return sorted(self._cited)
