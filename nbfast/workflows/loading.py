"""Open a saved fit or model."""

from __future__ import annotations

from nbfast.bulk.fit import DeseqFit
from nbfast.bulk.saved_fit import restore_fit
from nbfast.cells.model import CellModel
from nbfast.cells.saved_model import restore_model
from nbfast.core.arguments import PathLike
from nbfast.store.container import open_saved


def load(path: PathLike) -> DeseqFit | CellModel:
    """Read what `DeseqFit.save` or `CellModel.save` wrote. Nothing in the file is run as code.

    Raises
    ------
    InputError
        If the file is damaged, is not a saved fit or model, or has a later format version.
    """
    with open_saved(path) as saved:
        return DeseqFit(restore_fit(saved)) if saved.kind == "deseq" else CellModel(restore_model(saved))
