from nbfast._kernels.baseline import *  # noqa: F403
