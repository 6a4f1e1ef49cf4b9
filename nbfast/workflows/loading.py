"""Open a saved fit or model."""

from __future__ import annotations

from nbfast.bulk import saved_fit as bulk
from nbfast.bulk.fit import DeseqFit
from nbfast.cells import saved_model as cells
from nbfast.cells.model import CellModel
from nbfast.core.files import PathLike
from nbfast.store.container import open_saved


def load(path: PathLike) -> DeseqFit | CellModel:
    """Read what `DeseqFit.save` or `CellModel.save` wrote. Nothing in the file is run as code.

    Raises
    ------
    InputError
        If the file is damaged, is not a saved fit or model, or has a later format version.
    """
    with open_saved(path) as saved:
        return bulk.restore_fit(saved) if saved.kind == bulk.KIND else cells.restore_model(saved)
