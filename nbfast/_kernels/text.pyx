"""Numbers as text. Python's own formatting takes longer than fitting the numbers did."""

from libc.math cimport fabs, floor, isinf, isnan, llround, log10
from libc.stdio cimport snprintf
from libc.string cimport memcpy

cdef enum:
    DIGITS = 15  # as R writes tables
    EXACT_POWERS = 23  # 10^22 is the last that a double holds exactly

MOST_BYTES = 24  # for one number and its separator

cdef double POWERS[EXACT_POWERS]
for _power in range(EXACT_POWERS):
    POWERS[_power] = 10**int(_power)


cdef Py_ssize_t write_number(double value, char* text_out) noexcept nogil:
    """Write up to 15 significant digits, or NA, and return the length."""
    cdef char digits[DIGITS + 1]
    cdef long long whole
    cdef int decimals, n_digits = 0, place
    cdef Py_ssize_t n = 0
    if isnan(value):
        memcpy(text_out, b"NA", 2)
        return 2
    if value == 0:
        text_out[0] = b"0"
        return 1
    if isinf(value) or not 1e-4 <= fabs(value) < 1e14:
        return snprintf(text_out, 23, b"%.15g", value)
    decimals = DIGITS - 1 - <int>floor(log10(fabs(value)))
    whole = llround(fabs(value) * POWERS[decimals])
    while decimals > 0 and whole % 10 == 0:
        whole //= 10
        decimals -= 1
    while whole:
        digits[n_digits] = 48 + whole % 10
        whole //= 10
        n_digits += 1
    if value < 0:
        text_out[n] = b"-"
        n += 1
    for place in range(max(n_digits - 1, decimals), -1, -1):
        text_out[n] = digits[place] if place < n_digits else 48
        n += 1
        if place == decimals and place > 0:
            text_out[n] = b"."
            n += 1
    return n


def format_rows(const double[:, ::1] values, unsigned char[::1] text_out):
    """Write a line of tab-separated numbers for each row, and return the length."""
    cdef Py_ssize_t row, column, n = 0
    with nogil:
        for row in range(values.shape[0]):
            for column in range(values.shape[1]):
                n += write_number(values[row, column], <char*>&text_out[n])
                text_out[n] = 10 if column == values.shape[1] - 1 else 9
                n += 1
    return n
