import numpy as np

MOST_BYTES: int

def format_rows(values: np.ndarray, text_out: np.ndarray) -> int: ...
