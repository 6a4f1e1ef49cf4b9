from numpy import ndarray

MOST_BYTES: int

def format_rows(values: ndarray, text_out: ndarray) -> int: ...
