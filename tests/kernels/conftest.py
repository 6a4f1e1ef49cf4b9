import importlib
import sys

import pytest

from nbfast import _kernels


@pytest.fixture(params=_kernels.runnable_levels())
def kernels(request, monkeypatch):
    """Each CPU level that this machine runs, also put in place for the package's own use."""
    module = importlib.import_module(f"nbfast._kernels.{request.param}")
    for name in ("bulk.deseq", "cells.mayer", "cells.sctransform", "cells.glm"):
        importlib.import_module(f"nbfast.{name}")
    for name, user in list(sys.modules.items()):
        if name.startswith("nbfast.") and name != "nbfast._kernels" and hasattr(user, "kernels"):
            monkeypatch.setattr(user, "kernels", module)
    return module
