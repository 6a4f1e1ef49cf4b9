"""Open a saved fit or model."""

from __future__ import annotations

from nbfast.bulk.fit import DeseqFit
from nbfast.bulk.saved_fit import restore_fit
from nbfast.cells.model import CellModel
from nbfast.cells.saved_model import restore_model
from nbfast.core.arguments import PathLike
from nbfast.effects.fit import MixedFit
from nbfast.effects.saved_fit import restore_mixed
from nbfast.store.container import open_saved


def load(path: PathLike) -> DeseqFit | MixedFit | CellModel:
    """Read what the `save` of a fit or a model wrote. Nothing in the file is run as code.

    Raises
    ------
    InputError
        If the file is damaged, is not a saved fit or model, or has a later format version.
    """
    with open_saved(path) as saved:
        if saved.kind == "mixed":
            return MixedFit(restore_mixed(saved))
        return DeseqFit(restore_fit(saved)) if saved.kind == "deseq" else CellModel(restore_model(saved))
