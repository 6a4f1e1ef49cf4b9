"""Check arguments that switch something on or off."""

from __future__ import annotations

import numpy as np

from nbfast.core.errors import check_choice


def check_flags(**flags: object) -> None:
    """Refuse values such as the text "False", which Python would take as true."""
    for name, value in flags.items():
        check_choice(name, bool(value) if isinstance(value, np.bool_) else value, (True, False))
