# Every vector kernel, compiled once per CPU level. docs/contributing.md explains the two layouts.
from cython cimport floating
from cython.parallel cimport prange, threadid
from libc.math cimport INFINITY, NAN, exp, fabs, isnan, log
from libc.string cimport memset

import numpy as np

include "vec.pxi"
include "special.pxi"
include "likelihood.pxi"
include "dense.pxi"
include "linear.pxi"
include "irls.pxi"

# Genes in the lanes: bulk counts.
include "lanes.pxi"
include "start.pxi"
include "dispersion.pxi"
include "search.pxi"
include "coefficients.pxi"
include "inference.pxi"
include "cooks.pxi"
include "stabilize.pxi"
include "permutation.pxi"

# One gene's cells in the lanes: sparse counts.
include "points.pxi"
include "regression.pxi"
include "theta.pxi"
include "residuals.pxi"
include "gram.pxi"
include "median.pxi"

# Both.
include "mixed.pxi"
