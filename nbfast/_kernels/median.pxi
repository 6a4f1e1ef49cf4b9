# A running weighted median, for the dispersion trend of sctransform v2.

def running_median(
    const double[::1] ranks, const Py_ssize_t[::1] by_rank, const double[::1] weights, Py_ssize_t width,
    Py_ssize_t[::1] medians_out,
):
    """For each window, find the item of lowest rank at which the weights so far reach half of all.

    `weights` sum to 1 over `width` places. It and `ranks` are padded with a vec of zeros.
    """
    cdef Py_ssize_t first, i, place, rank = 0
    cdef vec lanes
    cdef double below
    with nogil:
        for first in range(medians_out.shape[0]):
            lanes = splat(0.0)
            for i in range((width + LANES - 1) // LANES):
                lanes += where(
                    less(load(&ranks[first + i * LANES]), splat(rank)), load(&weights[i * LANES]), splat(0.0)
                )
            # The median moves little from one window to the next, so walk to it from the last.
            below = lane_sum(lanes)
            while below >= 0.5 and rank > 0:
                rank -= 1
                place = by_rank[rank] - first
                below -= weights[place] if 0 <= place < width else 0.0
            while rank < by_rank.shape[0] - 1:
                place = by_rank[rank] - first
                below += weights[place] if 0 <= place < width else 0.0
                if below >= 0.5:
                    break
                rank += 1
            medians_out[first] = by_rank[rank]
