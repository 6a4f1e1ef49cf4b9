"""The gene of each transcript, from a tx2gene table in any of its usual layouts."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TypeAlias

import numpy as np
import pandas as pd

from nbfast.core.arguments import PathLike
from nbfast.core.errors import InputError, counted, listed
from nbfast.core.files import Notes, existing
from nbfast.data.headings import folded, symbol_headings
from nbfast.design.levels import MISSING_MARKS
from nbfast.io.text.dates import check_no_dates
from nbfast.io.text.delimited import stripped
from nbfast.io.text.tables_in_text import load_table

GeneMap: TypeAlias = PathLike | pd.DataFrame | pd.Series | Mapping[str, str]

_VERSION = re.compile(r"\.\d+(_PAR_Y)?$")
_GENE_HEADING = re.compile(r".*gene(stable)?id(version)?|(ens|ensembl|target)?gene")
_TRANSCRIPT_HEADING = re.compile(r"(ensembl)?(tx|transcript)(stable)?(id|name)?(version)?")
_LEAST_COVERED = 1 / 3  # of the reads. A table of the protein-coding genes alone may well lose half.


def look_up(ids: pd.Index, reads: np.ndarray, path: Path, tx2gene: GeneMap, notes: Notes) -> pd.DataFrame:
    """The gene of each transcript of a file, missing if it has none, and its symbol if the table has that."""
    table, names, place = _gene_table(tx2gene, notes)
    transcript_column, found = _transcript_column(ids, table, names)
    if found.isna().all():
        raise InputError(
            f"{place} gives a gene for none of the transcripts in {path}, such as {listed(ids[:2])}. Its "
            f"last row is {listed(table.iloc[-1])}. Make it from the annotation that the index "
            "was built from."
        )
    table = table[table[transcript_column].isin(found.dropna())]
    gene_column = _gene_column(table, names, transcript_column, place)
    symbols = {names[i]: i for i in table if i != transcript_column and names[i] in symbol_headings(names)}
    kept = {name: i for name, i in symbols.items() if i != gene_column} | {"gene": gene_column}
    described = table[list(kept.values())].set_axis(list(kept), axis=1).set_axis(table[transcript_column])
    described = _one_gene_each(described.dropna(subset="gene"), place).reindex(found).reset_index(drop=True)
    unknown = described["gene"].isna().to_numpy()
    lost = reads[unknown].sum() / max(reads.sum(), 1e-300)
    lacking = f"{unknown.sum():,} of {counted(len(ids), 'transcript')}"
    if unknown.all() or 1 - lost < _LEAST_COVERED:
        raise InputError(
            f"{place} has genes for only {1 - lost:.0%} of the reads: it lacks {lacking}, such as "
            f"{listed(ids[unknown][:3])}. Make it from the whole annotation that the index was built from."
        )
    notes.inform(f"Took the genes from column {gene_column + 1} of {place} ({names[gene_column]!r}).")
    if (respelled := np.flatnonzero(~unknown & (found != ids))).size:
        notes.warn(
            f"Matched {counted(respelled.size, 'transcript')} to tx2gene without version or description, "
            f"such as {ids[respelled[0]]!r} to {found[respelled[0]]!r}."
        )
    if unknown.any():
        notes.warn(
            f"Dropped {lacking} that tx2gene lacks, with {lost:.1%} of the reads: "
            f"{listed(ids[unknown], most=3)}."
        )
    return described


def _gene_table(tx2gene: GeneMap, notes: Notes) -> tuple[pd.DataFrame, list[str], str]:
    """The table as text in numbered columns, its first row, and what to call it."""
    if isinstance(tx2gene, Mapping | pd.Series):
        tx2gene = pd.Series(tx2gene, dtype=object).rename_axis("transcript").reset_index(name="gene")
    if isinstance(tx2gene, pd.DataFrame):
        frame = tx2gene
        if frame.index.dtype.kind == "O":  # The ids may be there.
            frame = frame.reset_index(names=[name or "" for name in frame.index.names], allow_duplicates=True)
        names, place = [str(name) for name in frame.columns], "tx2gene"
    else:
        table = load_table(existing(tx2gene), notes, "transcripts")
        names, place = list(table.header), str(table.path)
        # A header read as a row matches no transcript, so there is no need to know whether there is one.
        frame = table.rows(range(len(names)), headerless=bool(names[0]))
    if len(names) < 2 or frame.empty:
        raise InputError(f"{place} needs rows with two columns: a transcript id and then a gene id.")
    text = pd.DataFrame(np.column_stack([stripped(column) for _, column in frame.items()]), dtype=object)
    return text.mask(text.isin(MISSING_MARKS)), names, place


def _transcript_column(ids: pd.Index, table: pd.DataFrame, names: list[str]) -> tuple[int, pd.Index]:
    """The column that holds the transcripts, and its spelling of each.

    Ids that match as written decide, because a gene's id may be that of its transcripts less a number.
    """
    bare = _without_description(ids)
    spellings = {i: _by_bare_id(table[i]) for i in table}
    rows = {i: spellings[i].index.get_indexer(bare) for i in table}
    n_exact = {i: (rows[i] >= 0).sum() for i in table}
    found = {i: _matched(bare, spellings[i], rows[i]) for i in table if n_exact[i] == max(n_exact.values())}
    best = max(found, key=lambda i: (found[i].notna().sum(), not _GENE_HEADING.fullmatch(folded(names[i]))))
    return best, found[best]


def _by_bare_id(column: pd.Series) -> pd.Series:
    column = column.dropna()
    column = column.set_axis(_without_description(pd.Index(column, dtype=object)))
    return column if column.index.is_unique else column[~column.index.duplicated()]


def _matched(ids: pd.Index, spellings: pd.Series, rows: np.ndarray) -> pd.Index:
    """The `spellings` at `rows`. An id that has no row is sought with another version, or none."""
    found = spellings.array.take(rows, allow_fill=True).to_numpy()
    if (is_left := rows < 0).any():
        # A number that tells two transcripts apart, as in AT1G01010.1 and AT1G01010.2, is no version.
        stems = without_version(spellings.index)
        is_spare = ~stems.duplicated(keep=False)
        is_spare[rows[~is_left]] = False
        found[is_left] = spellings.set_axis(stems)[is_spare].reindex(without_version(ids[is_left])).to_numpy()
    return pd.Index(found, dtype=object)


def _without_description(ids: pd.Index) -> pd.Index:
    """GENCODE follows each id with "|" and much else."""
    names = ids.tolist()
    return (
        pd.Index([name.partition("|")[0] for name in names], dtype=object) if "|" in "".join(names) else ids
    )


def without_version(ids: Iterable[object]) -> pd.Index:
    return pd.Index([_VERSION.sub("", str(name)) for name in ids], dtype=object)


def _gene_column(table: pd.DataFrame, names: list[str], transcript_column: int, place: str) -> int:
    """The first column named for gene ids, or else the first that is not the transcripts over again."""
    transcripts = table[transcript_column]
    others = [i for i in table if i != transcript_column and (i or names[i]) and table[i].notna().any()]
    if headed := [i for i in others if _GENE_HEADING.fullmatch(folded(names[i]))]:
        return headed[0]
    others = [
        i
        for i in others
        if not _TRANSCRIPT_HEADING.fullmatch(folded(names[i])) or table[i].equals(transcripts)
    ]
    if not others:
        raise InputError(f"{place} has no column of genes: it begins with {listed(names)}. Add the gene ids.")
    first, *later = others
    if later and table[later[0]].notna().all() and not table[first].equals(transcripts):
        is_one_to_one = table[first].nunique() == transcripts.nunique()
        if is_one_to_one and without_version(table[first]).equals(without_version(transcripts)):
            return later[0]
    return first


def _one_gene_each(described: pd.DataFrame, place: str) -> pd.DataFrame:
    check_no_dates(described["gene"].unique(), place)
    if described.index.is_unique:
        return described
    pairs = described["gene"].rename_axis("transcript").reset_index().drop_duplicates()
    if len(disputed := pairs["transcript"][pairs["transcript"].duplicated()].unique()):
        genes = pairs["gene"][pairs["transcript"] == disputed[0]]
        raise InputError(
            f"{place} gives several genes for {counted(len(disputed), 'transcript')}, such as "
            f"{listed(genes)} for {disputed[0]!r}. Keep one row for each transcript."
        )
    return described[~described.index.duplicated()]
