"""The digital gene expression (DGE) files of Drop-seq tools, wide and long."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np
import pandas as pd

from nbfast.core.errors import InputError
from nbfast.core.files import ENCODING, Notes, as_utf8, check_ending, open_bytes, reading
from nbfast.io.formats.cell_matrix import Contents
from nbfast.io.text.dates import check_no_dates
from nbfast.io.text.delimited import TextTable, decoded, stripped
from nbfast.io.text.parsers import parse_regular
from nbfast.io.text.values import as_numbers, cell_locator, check_ids

if TYPE_CHECKING:
    from scipy.sparse import csr_matrix

_LONG_HEADER = ("CELL", "GENE", "UMI_COUNT")
# Cell barcodes have 12 bases or more. The sample indexes in the names of bulk libraries have 6 to 10.
_BARCODE = re.compile("[ACGTN]{12}")
_PIECE_BYTES = 2**22  # About two million entries, or 8 MB while they are dense.


@dataclass(frozen=True)
class _Opening:
    is_marked: bool  # by a "#DGE" line
    header: tuple[str, ...]


def is_dge(path: Path) -> bool:
    """Tell a DGE from a bulk table, whose first column may also be GENE."""
    with reading(path), open_bytes(path) as stream:
        opening = _read_opening(stream)
    first, *barcodes = opening.header
    if opening.header == _LONG_HEADER:
        return True
    return (
        first.upper() == "GENE"
        and bool(barcodes)
        and (opening.is_marked or all(map(_BARCODE.search, barcodes)))
    )


def read_dge(path: Path, notes: Notes) -> Contents:
    """Read a DGE in pieces, so that it is never dense as a whole."""
    with open_bytes(path) as stream:
        header = _read_opening(stream).header
        read = _read_long if header == _LONG_HEADER else _read_wide
        matrix, barcodes, genes = read(path, header, _pieces(stream, path, notes))
    check_no_dates(genes, path)
    return Contents(matrix, barcodes, pd.DataFrame(index=pd.Index(genes)), omits_empty_genes=True)


def _read_opening(stream: IO[bytes]) -> _Opening:
    is_marked = False
    for raw in stream:
        line = raw.decode(ENCODING, errors="replace").strip()  # Any file may be asked whether it is a DGE.
        is_marked |= line.startswith("#DGE")
        if line and not line.startswith("#"):
            return _Opening(is_marked, tuple(line.split("\t")))
    return _Opening(is_marked, ("",))


def _pieces(stream: IO[bytes], path: Path, notes: Notes) -> Iterator[bytes]:
    """Runs of whole lines."""
    is_empty = True
    while piece := stream.read(_PIECE_BYTES) + stream.readline():
        piece = as_utf8(piece, path, notes)
        check_ending(piece, path, notes)
        if not piece.isspace():
            is_empty = False
            yield piece
    if is_empty:
        check_ids(np.array([]), "gene", path)


def _rows(path: Path, header: tuple[str, ...], piece: bytes, text_columns: list[int]) -> pd.DataFrame:
    return TextTable(path, piece, "\t", (), header, (), body_start=0).rows(text_columns)


def _read_wide(
    path: Path, header: tuple[str, ...], pieces: Iterator[bytes]
) -> tuple[csr_matrix, np.ndarray, np.ndarray]:
    from scipy.sparse import csr_matrix, vstack

    names, blocks = [], []
    for piece in pieces:
        piece_genes, values = _parse_wide(path, header, piece)
        names.append(piece_genes)
        rows, columns = np.divmod(np.flatnonzero(values != 0), values.shape[1])  # faster than SciPy's search
        blocks.append(csr_matrix((values[rows, columns], (rows, columns)), shape=values.shape))
    genes = np.concatenate(names)
    check_ids(genes, "gene", path)
    by_gene = vstack(blocks, format="csr")
    blocks.clear()
    return by_gene.T.tocsr(), np.array(header[1:], dtype=object), genes


def _parse_wide(path: Path, header: tuple[str, ...], piece: bytes) -> tuple[np.ndarray, np.ndarray]:
    row = np.dtype([("gene", object), ("counts", np.int32, (len(header) - 1,))])
    rows = parse_regular(decoded(piece), row, "\t")
    if rows is None or b'"' in piece:  # The slower way takes decimals too, and names the cell at fault.
        frame = _rows(path, header, piece, [])
        genes = stripped(frame.pop(0))
        return genes, as_numbers(frame, cell_locator(path, genes, header[1:]))
    return rows["gene"].copy(), rows["counts"]


def _read_long(
    path: Path, header: tuple[str, ...], pieces: Iterator[bytes]
) -> tuple[csr_matrix, np.ndarray, np.ndarray]:
    from scipy.sparse import csr_matrix

    cell_pieces, gene_pieces, count_pieces = [], [], []
    for piece in pieces:
        frame = _rows(path, header, piece, [1]).fillna({0: "", 1: ""})
        cell_pieces.append(pd.Categorical.from_codes(*pd.factorize(frame[0])))
        gene_pieces.append(pd.Categorical.from_codes(*pd.factorize(frame[1])))
        count_pieces.append(as_numbers(frame[[2]], cell_locator(path, frame[0].to_numpy(), header[2:]))[:, 0])
    cells = pd.api.types.union_categoricals(cell_pieces)
    genes = pd.api.types.union_categoricals(gene_pieces, sort_categories=True)
    if "" in cells.categories or "" in genes.categories:
        raise InputError(
            f"A row of {path} lacks its cell or its gene. Check that the file was not cut short."
        )
    shape = (len(cells.categories), len(genes.categories))
    matrix = csr_matrix((np.concatenate(count_pieces), (cells.codes, genes.codes)), shape=shape)
    if matrix.nnz < len(cells):
        at = pd.DataFrame({"cell": cells, "gene": genes}).duplicated().argmax()
        raise InputError(
            f"{path} counts gene {genes[at]!r} in cell {cells[at]!r} twice. Give a file for each run."
        )
    return matrix, cells.categories.to_numpy(), genes.categories.to_numpy()
