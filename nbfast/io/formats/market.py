"""Matrix Market files of cells: Cell Ranger, STARsolo, alevin-fry, kallisto and Drop-seq tools."""

from __future__ import annotations

import csv
import io
import re
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError
from nbfast.core.files import Notes, check_ending, open_bytes, plain_name, reading
from nbfast.data.headings import folded, names_ids, symbol_headings
from nbfast.io.formats.cell_matrix import GENE_EXPRESSION, Contents
from nbfast.io.sources import beside
from nbfast.io.text.tables_in_text import load_text

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_BANNER = b"%%matrixmarket"
_OPENING = re.compile(
    rb"\W{0,3}%%MatrixMarket\s+matrix\s+(coordinate|array)\s+((?:unsigned-)?integer|real|double)\s+general\s+"
    rb"((?:%.*\s+)*)",
    re.IGNORECASE,
)
_PLAIN = b"0123456789 \t\r\n"
# GEO puts the sample's name before those of all three files. STARsolo writes several matrices for two lists.
_MATRIX_NAME = re.compile(r"(matrix|UniqueAndMult-\w+|(un)?spliced|ambiguous)?\.mtx$")
_ESTIMATES = re.compile(r"(UniqueAndMult-\w+|quants_mat)\.mtx$")
# The endings of the lists of cells and genes, and whether cells are the rows.
_LAYOUTS = (
    ("barcodes.tsv", ("features.tsv", "genes.tsv"), False),
    ("_rows.txt", ("_cols.txt",), True),  # alevin-fry
    (".barcodes.txt", (".genes.txt",), True),  # kallisto bustools
)
_BARE_HEADINGS = ("", "x", "V1", "0")  # what R and pandas call a column that has no name
_SPLICING = {"spliced": "", "unspliced": "-U", "ambiguous": "-A"}  # in the order of alevin-fry's columns


def is_market(path: Path) -> bool:
    """Whether a file is a Matrix Market file, whatever its name."""
    with reading(path), open_bytes(path) as stream:
        return plain_name(path).lower().endswith(".mtx") or stream.read(len(_BANNER)).lower() == _BANNER


def read_market(path: Path, notes: Notes) -> Contents:
    """Read a matrix, with the names that are in its comments or in two lists beside it."""
    matrix, comments = _read_matrix(path, notes)
    genes, barcodes = _commented(comments, "%%GENES"), _commented(comments, "%%CELL_BARCODES")
    if genes or barcodes:
        features = pd.DataFrame(index=pd.Index(genes))
        return Contents(matrix.T.tocsr(), np.array(barcodes, dtype=object), features, omits_empty_genes=True)
    barcodes_path, features_path, cells_in_rows = _lists_beside(path)
    cells = _read_list(barcodes_path, notes, matrix.shape).iloc[:, 0].to_numpy(dtype=object)
    features = _features(_read_list(features_path, notes, matrix.shape))
    if matrix.shape[0] != matrix.shape[1] and len(cells) in matrix.shape:
        cells_in_rows = len(cells) == matrix.shape[0]
    contents = Contents(
        (matrix if cells_in_rows else matrix.T).tocsr(),
        cells,
        features,
        holds_estimates=_ESTIMATES.search(plain_name(path)) is not None,
    )
    return _by_splicing(contents, notes) if plain_name(features_path).endswith("_cols.txt") else contents


def _read_matrix(path: Path, notes: Notes) -> tuple[csr_matrix, str]:
    """The matrix and its comments. SciPy's parser, unless guarded, would read both 2.5 and 2x5 as 2."""
    from scipy.io import mmread
    from scipy.sparse import coo_matrix

    data = load_text(path, notes)
    check_ending(data, path, notes)
    opening = _OPENING.match(data)
    if opening is None:
        raise InputError(f"{path} is not a general Matrix Market file of numbers. Export it as one.")
    others = data.translate(None, _PLAIN)[len(opening[0].translate(None, _PLAIN)) :]
    if stray := others.translate(None, b".eE+-"):
        raise InputError(f"{path} is damaged: it has {stray[:1]!r} among its numbers. Copy it again.")
    banner = (
        b"%%MatrixMarket matrix " + opening[1].lower() + (b" real" if others else b" integer") + b" general\n"
    )
    # The parser also reads past the end of a last line that has no line break.
    text = b"".join([banner, memoryview(data)[opening.end() :], b"" if data.endswith(b"\n") else b"\n"])
    comments = opening[3].decode()
    del data, opening
    return coo_matrix(mmread(io.BytesIO(text))), comments


def _commented(comments: str, mark: str) -> list[str]:
    """The names that Drop-seq tools write after a mark, over many lines."""
    lines = (line.strip().split("\t") for line in comments.splitlines())
    return [name for first, *names in lines if first == mark for name in names]


def _lists_beside(matrix: Path) -> tuple[Path, Path, bool]:
    prefix = _MATRIX_NAME.sub("", plain_name(matrix))
    layout = next((layout for layout in _LAYOUTS if beside(matrix, prefix + layout[0])), None)
    cell_ending, gene_endings, cells_in_rows = layout or _LAYOUTS[prefix.endswith("quants_mat")]

    def needed(*endings: str) -> Path:
        names = [prefix + ending for ending in endings]
        if (found := beside(matrix, *names)) is None:
            raise InputError(
                f"There is no {' or '.join(names)} beside {matrix}. Put it there, gzipped or not."
            )
        return found

    return needed(cell_ending), needed(*gene_endings), cells_in_rows


def _read_list(path: Path, notes: Notes, sizes: tuple[int, ...]) -> pd.DataFrame:
    """A list, under its headings if it has any. Then it is one line longer than a side of the matrix."""
    data = load_text(path, notes)
    check_ending(data, path, notes)
    quoting = csv.QUOTE_MINIMAL if data.startswith(b'"') else csv.QUOTE_NONE
    first = data.partition(b"\n")[0].decode("utf-8-sig").split("\t")[0].strip('"#\r ')
    n_lines = data.rstrip().count(b"\n") + 1
    has_header = (first in _BARE_HEADINGS or names_ids(first) or first == "index") and n_lines - 1 in sizes
    listing = pd.read_csv(
        io.BytesIO(data),
        sep="\t",
        header=0 if has_header else None,
        dtype=str,
        na_filter=False,
        quoting=quoting,
    )
    if not isinstance(listing.index, pd.RangeIndex):  # R's row names have no heading.
        listing = listing.reset_index()
    numbers = listing.iloc[:, 0]
    is_numbered = has_header and listing.shape[1] > 1 and numbers.iloc[0] in ("0", "1")
    if is_numbered and all(cell == str(n) for n, cell in enumerate(numbers, int(numbers.iloc[0]))):
        return listing.iloc[:, 1:]
    return listing


def _features(listing: pd.DataFrame) -> pd.DataFrame:
    """Ids, symbols and kinds: by their headings, or else in that order."""
    symbols = symbol_headings(listing.columns)
    ids = next((name for name in listing if names_ids(str(name)) and name not in symbols), listing.columns[0])
    others = [name for name in listing if name != ids]
    columns = {"symbol": listing[[*symbols, *others, ids][0]]}
    for name in others:
        if (
            name == 2
            or folded(str(name)).startswith("featuretype")
            or (listing[name] == GENE_EXPRESSION).any()
        ):
            columns.setdefault("feature_type", listing[name])
    return pd.DataFrame(columns).set_axis(pd.Index(listing[ids].to_numpy()))


def _by_splicing(contents: Contents, notes: Notes) -> Contents:
    """Add up the three columns that alevin-fry's USA mode has for each gene. It may list the genes once."""
    names, n_genes = contents.features.index, contents.matrix.shape[1] // len(_SPLICING)
    thrice = [name + ending for ending in _SPLICING.values() for name in names[:n_genes]]
    if len(thrice) != contents.matrix.shape[1] or (len(names) != n_genes and list(names) != thrice):
        return contents
    layers = {name: contents.matrix[:, i * n_genes : (i + 1) * n_genes] for i, name in enumerate(_SPLICING)}
    notes.warn(
        "Added up each gene's spliced, unspliced and ambiguous counts, as Cell Ranger 7 does. See the layers."
    )
    return replace(contents, matrix=sum(layers.values()), features=contents.features[:n_genes], layers=layers)
