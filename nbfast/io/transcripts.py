"""Estimates from salmon, kallisto and RSEM, summed by gene as tximport does (Soneson et al. 2015)."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, listed
from nbfast.core.headings import folded
from nbfast.core.symbols import symbol_headings
from nbfast.io.delimited import TextTable, stripped
from nbfast.io.files import Notes, PathLike, existing, plain_name
from nbfast.io.layout import load_table
from nbfast.io.values import as_numbers, cell_locator, check_amounts, check_ids

GeneMap: TypeAlias = PathLike | pd.DataFrame | pd.Series | Mapping[str, str]

# The columns with the id, the estimated count, the abundance and the effective length.
_COLUMNS = {
    "salmon": ("Name", "NumReads", "TPM", "EffectiveLength"),
    "kallisto": ("target_id", "est_counts", "tpm", "eff_length"),
    "RSEM isoforms": ("transcript_id", "expected_count", "TPM", "effective_length"),
    "RSEM genes": ("gene_id", "expected_count", "TPM", "effective_length"),
}
_SHORTEST = 1.0  # RSEM gives a length of 0 to whatever is shorter than a fragment; an offset needs more.


@dataclass(frozen=True)
class Quantification:
    """One sample's file."""

    path: Path
    tool: str
    ids: pd.Index
    values: np.ndarray  # count, abundance and length of each id
    genes: np.ndarray | None  # the gene of each id, if the file gives it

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


def read_quantification(table: TextTable) -> Quantification | None:
    """Read a quantifier's file, or return None if the table is something else."""
    tool = next((tool for tool, names in _COLUMNS.items() if set(names) <= set(table.header)), None)
    if tool is None:
        return None
    id_column, *value_columns = (table.header.index(name) for name in _COLUMNS[tool])
    gene_columns = [i for i, name in enumerate(table.header) if name == "gene_id"]
    frame = table.rows([id_column, *gene_columns])
    ids = stripped(frame[id_column])
    check_ids(ids, "id", table.path)
    locate = cell_locator(table.path, ids, _COLUMNS[tool][1:])
    values = as_numbers(frame[value_columns], locate, table.decimal).astype(float, copy=False)
    check_amounts(values, locate)
    genes = stripped(frame[gene_columns[0]]) if gene_columns else None
    return Quantification(table.path, tool, pd.Index(ids), values, genes)


def by_gene(
    first: Quantification, values: np.ndarray, tx2gene: GeneMap | None, notes: Notes
) -> GeneEstimates:
    """Summarise `values`, which are counts, abundances and lengths by the ids of `first` and by sample."""
    counts, abundance, lengths = values
    if first.is_by_gene:
        return GeneEstimates(first.ids, counts, positive_lengths(lengths, notes))
    if first.tool == "RSEM isoforms":
        lengths = np.maximum(lengths, _SHORTEST)
    if tx2gene is not None:
        described = _look_up(first, _gene_table(tx2gene, notes), notes)
    elif first.genes is not None:
        described = pd.DataFrame({"gene": first.genes})
    else:
        raise InputError(
            f"{first.path} holds {first.tool}'s estimates by transcript. To sum them by gene, give tx2gene "
            "(--tx2gene): a table with transcript ids in its first column and gene ids in its second."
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


def _gene_table(tx2gene: GeneMap, notes: Notes) -> pd.DataFrame:
    """The table as text, with None for an empty cell."""
    if isinstance(tx2gene, Mapping | pd.Series):
        tx2gene = pd.Series(tx2gene, dtype=object).rename_axis("transcript").reset_index(name="gene")
    if isinstance(tx2gene, pd.DataFrame):
        frame, names, place = tx2gene, [str(name) for name in tx2gene.columns], "tx2gene"
    else:
        table = load_table(existing(tx2gene), notes)
        names, place = list(table.header), str(table.path)
        # A header read as a row matches no transcript, so there is no need to know whether there is one.
        frame = table.rows(range(len(names)), headerless=bool(names[0]))
    if len(names) < 2 or frame.empty:
        raise InputError(f"{place} needs rows with two columns: a transcript id and then a gene id.")
    text = np.column_stack([stripped(column) for _, column in frame.items()])
    text[(text == "") | (text == "NA")] = None
    return pd.DataFrame(text, columns=names, dtype=object)


def _look_up(first: Quantification, table: pd.DataFrame, notes: Notes) -> pd.DataFrame:
    """Each transcript's gene, missing if it has none, and the gene's symbol if the table has that."""
    ids, transcript_column = _best_match(first, table, notes)
    names: Sequence[str] = list(table.columns)
    others = [i for i in range(len(names)) if i != transcript_column and (i or names[i])]
    gene_column = next((i for i in others if folded(names[i]).endswith("geneid")), (others or [0])[0])
    kept = {"gene": gene_column} | {
        names[i]: i for i in others if i != gene_column and names[i] in symbol_headings(names)
    }
    described = table.iloc[:, list(kept.values())].set_axis(list(kept), axis=1)
    described.index = pd.Index(table.iloc[:, transcript_column])
    described = described[~described.index.duplicated()].reindex(ids).reset_index(drop=True)
    unknown = described["gene"].isna().to_numpy()
    if unknown.all():
        raise InputError(
            f"tx2gene gives a gene for none of the transcripts in {first.path}, such as "
            f"{listed(first.ids[:2])}. Its last row is {listed(table.iloc[-1])}. "
            "Make it from the annotation that the index was built from."
        )
    if unknown.any():
        notes.warn(
            f"Dropped {unknown.sum():,} of {counted(len(ids), 'transcript')} that tx2gene lacks: "
            f"{listed(first.ids[unknown], most=3)}."
        )
    return described


def _best_match(first: Quantification, table: pd.DataFrame, notes: Notes) -> tuple[pd.Index, int]:
    """The spelling of the ids, and the table's column, that match the most transcripts."""
    best, most, cut_at = (first.ids, 0), 0, ""
    for mark in ("", "|", "."):  # as written; without GENCODE's description; without the version
        ids = pd.Index([name.partition(mark)[0] for name in first.ids]) if mark else first.ids
        for position in range(table.shape[1]):
            n_matched = ids.isin(table.iloc[:, position]).sum()
            if n_matched > most:
                best, most, cut_at = (ids, position), n_matched, mark
            if most == len(ids):
                break
        if most == len(ids):
            break
    if cut_at:
        notes.warn(f"Cut the transcript ids at the first {cut_at!r}, to match those in tx2gene.")
    return best
