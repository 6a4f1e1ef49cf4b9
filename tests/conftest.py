import os

# scanpy takes a minute to compile functions that the tests' small inputs finish in seconds without.
os.environ.setdefault("NUMBA_DISABLE_JIT", "1")
