"""Bring the contents of an older file up to date, a version at a time and in place."""

from __future__ import annotations

from typing import Any

from nbfast.data.labels import Labels
from nbfast.store.json_forms import unpack_table


def _from_1(kind: str, labels: Labels, settings: dict[str, Any], arrays: dict[str, Any]) -> None:
    if kind == "deseq":
        # The floor could not be set. The limit for replacing was not recorded, and only a refit needs it.
        settings |= {"min_mu": 0.5, "min_for_replace": 7}
        return
    genes = unpack_table(settings["genes"], labels.genes)
    is_all_given = settings["method"][0] == "mayer" and genes["raw_theta"].isna().all()
    settings |= {"n_theta_given": genes["theta"].count() if is_all_given else 0, "regressed_levels": None}
    settings.setdefault("stored", None)
    arrays["mean"] = arrays.pop("centre")


MIGRATIONS = {1: _from_1}
