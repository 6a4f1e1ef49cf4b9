"""Estimates from salmon, kallisto and RSEM, summed by gene as tximport does (Soneson et al. 2015)."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, named
from nbfast.core.files import Notes, plain_name
from nbfast.data.headings import folded
from nbfast.io.formats.gene_map import GeneMap, look_up
from nbfast.io.text.dates import check_no_dates
from nbfast.io.text.delimited import TextTable, stripped
from nbfast.io.text.values import as_numbers, cell_locator, check_amounts, check_ids, check_unique

# The columns with the id, the estimated count, the abundance and the effective length.
_COLUMNS = {
    "salmon": ("Name", "NumReads", "TPM", "EffectiveLength"),
    "kallisto": ("target_id", "est_counts", "tpm", "eff_length"),
    "RSEM isoforms": ("transcript_id", "expected_count", "TPM", "effective_length"),
    "RSEM genes": ("gene_id", "expected_count", "TPM", "effective_length"),
}
_SAMPLE_HEADINGS = ("sample", "samplename", "sampleid")
_SHORTEST = 1.0  # RSEM gives a length of 0 to whatever is shorter than a fragment; an offset needs more.


@dataclass(frozen=True)
class Quantification:
    """One sample's estimates."""

    path: Path
    tool: str
    ids: pd.Index
    values: np.ndarray  # count, abundance and length of each id
    genes: np.ndarray | None  # the gene of each id, if the file gives it
    sample: str | None  # if the file names it

    @property
    def is_by_gene(self) -> bool:
        return self.tool == "RSEM genes" or plain_name(self.path).endswith(".genes.sf")


@dataclass(frozen=True)
class GeneEstimates:
    """Unrounded counts and average transcript lengths, by gene and sample."""

    genes: pd.Index
    counts: np.ndarray
    lengths: np.ndarray
    annotations: pd.DataFrame | None = None


def read_quantifications(table: TextTable) -> list[Quantification]:
    """Read a quantifier's file, or a long table of several. There are none if it is something else."""
    tool = next((tool for tool, names in _COLUMNS.items() if set(names) <= set(table.header)), None)
    if tool is None:
        return []
    id_column, *value_columns = (table.header.index(name) for name in _COLUMNS[tool])
    gene_columns = [i for i, name in enumerate(table.header) if name == "gene_id"]
    sample_columns = [i for i, name in enumerate(table.header) if folded(name) in _SAMPLE_HEADINGS]
    frame = table.rows([id_column, *gene_columns, *sample_columns])
    ids = stripped(frame[id_column])
    check_ids(ids, "id", table.path)
    locate = cell_locator(table.path, ids, _COLUMNS[tool][1:])
    values = as_numbers(frame[value_columns], locate, table.decimal).astype(float, copy=False)
    check_amounts(values, locate)
    genes = stripped(frame[gene_columns[0]]) if gene_columns else None
    if genes is not None:
        check_ids(genes, "gene", table.path)
        check_no_dates(genes, table.path)
    samples: dict[str | None, slice | np.ndarray] = {None: slice(None)}
    if sample_columns:
        names = stripped(frame[sample_columns[0]])
        check_ids(names, "sample", table.path)
        samples = dict(frame.groupby(names, sort=False).indices)
    return [
        Quantification(
            table.path, tool, pd.Index(ids[rows]), values[rows], None if genes is None else genes[rows], name
        )
        for name, rows in samples.items()
    ]


def sum_by_gene(
    first: Quantification, values: np.ndarray, tx2gene: GeneMap | None, notes: Notes
) -> GeneEstimates:
    """Summarise `values`, which are counts, abundances and lengths by the ids of `first` and by sample."""
    counts, abundance, lengths = values
    check_unique(first.ids, "id", first.path)
    if first.is_by_gene:
        return GeneEstimates(first.ids, counts, positive_lengths(lengths, notes))
    if first.tool == "RSEM isoforms":
        lengths = np.maximum(lengths, _SHORTEST)
    if tx2gene is not None:
        described = look_up(first.ids, counts.sum(axis=1), first.path, tx2gene, notes)
    elif first.genes is not None:
        described = pd.DataFrame({"gene": first.genes})
    else:
        raise InputError(
            f"{first.path} holds {first.tool}'s estimates by transcript. To sum them by gene, give "
            f"{named('tx2gene')}: a table with transcript ids in its first column and gene ids in its second."
        )
    codes, genes = pd.factorize(described.pop("gene"), sort=True)
    known = codes >= 0

    def summed(by_transcript: np.ndarray) -> np.ndarray:
        return pd.DataFrame(by_transcript[known]).groupby(codes[known]).sum().to_numpy()

    mean_length = summed(lengths).mean(axis=1) / np.bincount(codes[known])
    gene_lengths = _average_lengths(summed(abundance * lengths), summed(abundance), mean_length)
    annotations = (
        described[known].groupby(codes[known]).first().set_axis(genes) if described.shape[1] else None
    )
    notes.inform(f"Summed {counted(known.sum(), 'transcript')} into {counted(len(genes), 'gene')}.")
    return GeneEstimates(genes, summed(counts), positive_lengths(gene_lengths, notes), annotations)


def _average_lengths(weighted: np.ndarray, abundance: np.ndarray, mean_length: np.ndarray) -> np.ndarray:
    """Weight by abundance. Without any, borrow from the other samples, or else take the plain mean."""
    expressed = abundance > 0
    lengths = np.divide(weighted, abundance, out=np.ones_like(weighted), where=expressed)
    n_expressed = expressed.sum(axis=1)
    with np.errstate(divide="ignore"):
        geometric_mean = np.exp(np.log(lengths).sum(axis=1) / np.maximum(n_expressed, 1))
    return np.where(expressed, lengths, np.where(n_expressed, geometric_mean, mean_length)[:, None])


def positive_lengths(lengths: np.ndarray, notes: Notes) -> np.ndarray:
    """Make lengths fit to be offsets."""
    is_zero = lengths == 0
    if is_zero.any():
        n_genes = is_zero.any(axis=1).sum()
        notes.warn(f"Raised effective lengths of 0 to 1 in {counted(n_genes, 'gene')}, to serve as offsets.")
    return np.where(is_zero, _SHORTEST, lengths)
