from numpy import ndarray

LOG_UNIT: float

def convert_counts(values: ndarray, counts_out: ndarray) -> bool: ...
def pack_rows(dense: ndarray, rows: ndarray, keys_out: ndarray) -> None: ...
def compress(dense: ndarray, indptr_out: ndarray, indices_out: ndarray, data_out: ndarray) -> None: ...
def add_entries(
    indptr: ndarray,
    indices: ndarray,
    data: ndarray,
    rows: ndarray,
    row_place: ndarray,
    column_place: ndarray,
    sums: ndarray,
) -> bool: ...
def count_nonzeros(dense: ndarray, by_row_out: ndarray) -> None: ...
def summarize(
    indptr: ndarray,
    indices: ndarray,
    data: ndarray,
    genes_out: ndarray,
    squares_out: ndarray,
    cells_out: ndarray,
) -> None: ...
def append_cells(
    indptr: ndarray,
    indices: ndarray,
    data: ndarray,
    first_cell: int,
    ends: ndarray,
    indices_out: ndarray,
    data_out: ndarray,
) -> None: ...
def select_columns(
    indptr: ndarray,
    indices: ndarray,
    data: ndarray,
    new_column: ndarray,
    indptr_out: ndarray,
    indices_out: ndarray,
    data_out: ndarray,
) -> bool: ...
def count_columns(indices: ndarray, sizes: ndarray) -> None: ...
def transpose(
    indptr: ndarray,
    indices: ndarray,
    data: ndarray,
    first: int,
    stop: int,
    places: ndarray,
    indices_out: ndarray,
    counts_out: ndarray,
) -> bool: ...
