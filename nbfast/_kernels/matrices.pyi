import numpy as np

LOG_UNIT: float

def convert_counts(values: np.ndarray, counts_out: np.ndarray) -> bool: ...
def pack_rows(dense: np.ndarray, rows: np.ndarray, keys_out: np.ndarray) -> None: ...
def compress(
    dense: np.ndarray, indptr_out: np.ndarray, indices_out: np.ndarray, data_out: np.ndarray
) -> None: ...
def count_nonzeros(dense: np.ndarray, by_row_out: np.ndarray) -> None: ...
def summarize(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    genes_out: np.ndarray,
    squares_out: np.ndarray,
    cells_out: np.ndarray,
) -> None: ...
def append_cells(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    first_cell: int,
    ends: np.ndarray,
    indices_out: np.ndarray,
    data_out: np.ndarray,
) -> None: ...
def count_columns(
    indptr: np.ndarray, indices: np.ndarray, cuts: np.ndarray, sizes_out: np.ndarray
) -> None: ...
def transpose(
    indptr: np.ndarray,
    indices: np.ndarray,
    data: np.ndarray,
    cuts: np.ndarray,
    places: np.ndarray,
    indices_out: np.ndarray,
    counts_out: np.ndarray,
) -> bool: ...
