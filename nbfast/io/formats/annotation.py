"""What is known of each gene, from a GTF or any table, joined by ids with or without their versions."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError, counted, listed, log, named
from nbfast.core.files import Notes, existing, open_bytes, plain_name, reading
from nbfast.data.counts import Counts
from nbfast.design.levels import MISSING_MARKS
from nbfast.io.formats.gene_map import without_version
from nbfast.io.sample_sheet import open_table
from nbfast.io.text.dates import check_no_dates
from nbfast.io.text.delimited import stripped
from nbfast.io.text.tables_in_text import load_table

# Each column, and its names in the GTFs of GENCODE, Ensembl and RefSeq.
ATTRIBUTES = {
    "symbol": ("gene_name", "gene", "gene_symbol"),
    "biotype": ("gene_type", "gene_biotype"),
    "description": ("description",),
}
_ATTRIBUTE = re.compile(r'(\w+) "([^"]*)"')
_GENE_ID = re.compile(rb'[\t; ]gene_id "([^"]*)"')


def annotated(counts: Counts, given: Any) -> Counts:
    """Add the columns of an annotation to those that came with the counts, whose gaps they also fill."""
    if given is None:
        return counts
    place = str(given) if isinstance(given, str | os.PathLike) else named("annotations")
    table = _joined(_read(given), counts.labels.genes, place)
    if counts.annotations is not None:
        own = counts.annotations.set_axis(table.index)
        table = own.assign(
            **{str(n): c.where(c.notna(), own[n]) if n in own else c for n, c in table.items()}
        )
    return replace(counts, annotations=table)


def _read(given: Any) -> pd.DataFrame:
    if not isinstance(given, str | os.PathLike):
        is_names = isinstance(given, dict) and all(isinstance(value, str) for value in given.values())
        given = pd.Series(given) if is_names else given
        given = given.rename("symbol") if isinstance(given, pd.Series) and given.name is None else given
        frame = pd.DataFrame(open_table(given, "annotations"))
        return (
            frame
            if isinstance(frame.index, pd.RangeIndex)
            else frame.reset_index(names=[""] * frame.index.nlevels, allow_duplicates=True)
        )
    path = existing(given)
    if plain_name(path).lower().endswith((".gtf", ".gff", ".gff3")):
        return _read_gtf(path)
    text = load_table(path, Notes(), "genes")
    # A header read as a row matches no gene, and a first row read as a header is then found among the ids.
    rows = text.rows(range(len(text.header)), headerless=bool(text.header[0]))
    frame = pd.DataFrame(np.column_stack([stripped(column) for _, column in rows.items()]), dtype=object)
    return frame.mask(frame.isin(MISSING_MARKS)).set_axis(list(text.header), axis=1)


def _read_gtf(path: Path) -> pd.DataFrame:
    """Take each gene from its first line, so that a file of exons alone will do."""
    genes, last = {}, b"\n\n"
    with reading(path), open_bytes(path) as lines:
        for line in lines:
            if last in line or line.startswith(b"#") or not (found := _GENE_ID.search(line)):
                continue
            last = found[0]
            if found[1] not in genes:
                genes[found[1]] = line.decode()
    if not genes:
        raise InputError(
            f'{path} has no line with gene_id "...". Give a GTF, not a GFF3, or a table of genes.'
        )
    rows = []
    for text in genes.values():
        known = dict(_ATTRIBUTE.findall(text))
        columns = {name: next(filter(None, map(known.get, keys)), None) for name, keys in ATTRIBUTES.items()}
        rows.append({"gene_id": known["gene_id"], **columns, "chromosome": text.partition("\t")[0]})
    return pd.DataFrame(rows).dropna(axis=1, how="all")


def _joined(table: pd.DataFrame, genes: pd.Index, place: str) -> pd.DataFrame:
    ids = pd.Index(list(map(str, genes)), dtype=object)
    keys = [
        pd.Index(column.astype(object).map(_as_id, na_action="ignore"), dtype=object)
        for _, column in table.items()
    ]
    found = [_rows(ids, each) for each in keys]
    best = max(range(len(keys)), key=lambda k: (found[k] >= 0).sum(), default=None)
    if best is None or not (found[best] >= 0).any():
        raise InputError(
            f"{place} has none of the genes of the counts, which are named like {listed(ids[:3])}. Its last "
            f"row is {listed(table.iloc[-1]) if len(table) else 'missing'}. Give the annotation that was "
            "counted with."
        )
    if table.shape[1] == 1:
        raise InputError(f"{place} has only the genes' ids. Add a column, such as their symbols.")
    rows, others = found[best], [k for k in range(table.shape[1]) if k != best]
    names = [str(table.columns[k]) or "id" for k in others]
    if (_rows(ids, pd.Index([table.columns[best]], dtype=object)) >= 0).any():  # The table has no header.
        names = ["symbol", *(f"annotation{k + 2}" for k in range(len(others) - 1))]
    if len(set(names)) < len(names):
        raise InputError(f"{place} has a column name twice: {listed(names, 20)}. Rename or drop one.")
    table = table.iloc[:, others].set_axis(names, axis=1).reset_index(drop=True)
    if keys[best].dropna().has_duplicates:
        table = _merged(table, keys[best])
    joined = table.reindex(rows).set_axis(genes)
    if "symbol" in joined:
        check_no_dates(joined["symbol"].dropna().astype(str).unique(), place)
    if (rows < 0).any():
        log.warning(
            f"{place} lacks {(rows < 0).sum():,} of the {counted(len(ids), 'gene')}: "
            f"{listed(ids[rows < 0], 3)}."
        )
    return joined


def _as_id(value: object) -> str:
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _rows(ids: pd.Index, keys: pd.Index) -> np.ndarray:
    """Find each id's first row as it is written, or else without versions where that is not ambiguous."""
    places = pd.Series(np.arange(len(keys)), keys)[keys.notna() & ~keys.duplicated()]
    rows = places.reindex(ids, fill_value=-1).to_numpy(copy=True)
    if (is_left := rows < 0).any():
        places = places[~places.index.str.endswith("_PAR_Y")] if len(places) else places
        stems = without_version(places.index)
        places = places.set_axis(stems)[~stems.duplicated(keep=False)]
        rows[is_left] = places.reindex(without_version(ids[is_left]), fill_value=-1)
    return rows


def _merged(table: pd.DataFrame, keys: pd.Index) -> pd.DataFrame:
    """Give a gene of several rows, as BioMart writes one for each transcript, all its values in the first."""
    is_repeated, table = keys.duplicated(keep=False) & keys.notna(), table.astype(object)
    firsts = np.flatnonzero(is_repeated & ~keys.duplicated())
    for name, column in table[is_repeated].items():
        values: dict[str, dict[str, None]] = {key: {} for key in keys[firsts]}
        for key, value in zip(keys[is_repeated][column.notna()], column.dropna(), strict=True):
            values[key][str(value)] = None
        table.loc[firsts, name] = ["; ".join(each) or None for each in values.values()]
    return table
