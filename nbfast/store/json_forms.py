"""Labels, tables and designs in JSON's types. pandas' own JSON loses digits and the types of labels."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from nbfast.design.design import Design, from_formula, from_matrix
from nbfast.design.formula import parse_formula
from nbfast.design.variables import Covariate, Factor, Variable


def _pack_values(values: pd.Index | pd.Series) -> dict[str, Any]:
    if isinstance(values.dtype, pd.CategoricalDtype):
        array = pd.Categorical(values)
        return {
            "levels": pack_index(array.categories),
            "codes": array.codes.tolist(),
            "ordered": array.ordered,
        }
    items = np.array(values.astype(object))
    items[pd.isna(items)] = None
    is_portable = values.dtype.kind in "iufbM" or isinstance(values.dtype, pd.StringDtype)
    return {"dtype": str(values.dtype) if is_portable else "object", "values": items.tolist()}


def _unpack_values(packed: Mapping[str, Any]) -> pd.Series:
    if "codes" in packed:
        levels = unpack_index(packed["levels"])
        return pd.Series(pd.Categorical.from_codes(packed["codes"], levels, packed["ordered"]))
    return pd.Series(packed["values"], dtype=packed["dtype"])


def pack_index(index: pd.Index) -> dict[str, Any]:
    """Turn labels into JSON's types, keeping their own."""
    if isinstance(index, pd.RangeIndex):
        return {"name": index.name, "range": [index.start, index.stop, index.step]}
    if isinstance(index, pd.MultiIndex):
        return {"parts": [pack_index(index.get_level_values(i)) for i in range(index.nlevels)]}
    return {"name": index.name, **_pack_values(index)}


def unpack_index(packed: Mapping[str, Any]) -> pd.Index:
    if "range" in packed:
        return pd.RangeIndex(*packed["range"], name=packed["name"])
    if "parts" in packed:
        return pd.MultiIndex.from_arrays([unpack_index(part) for part in packed["parts"]])
    values = _unpack_values(packed)
    return pd.Index(values, values.dtype, name=packed["name"])


def pack_table(table: pd.DataFrame | None) -> list[Any] | None:
    """Turn a table's columns into JSON's types."""
    return None if table is None else [pack_index(table.columns), [_pack_values(c) for _, c in table.items()]]


def unpack_table(packed: list[Any], index: pd.Index) -> pd.DataFrame:
    names, columns = packed
    table = pd.DataFrame(dict(enumerate(map(_unpack_values, columns))), pd.RangeIndex(len(index)))
    return table.set_axis(index).set_axis(unpack_index(names), axis=1)


def pack_design(design: Design) -> str:
    if design.formula is None:
        return json.dumps({"names": design.names, "matrix": design.matrix.tolist()})
    variables = {
        name: {"levels": v.levels, "codes": v.codes.tolist(), "is_logical": v.is_logical}
        if isinstance(v, Factor)
        else {"values": v.values.tolist()}
        for name, v in design.variables.items()
    }
    return json.dumps({"formula": design.formula, "variables": variables})


def unpack_design(text: str, n_samples: int) -> Design:
    """Rebuild a design, and check its rank as for a new one."""
    packed = json.loads(text)
    if "matrix" in packed:
        return from_matrix(np.array(packed["matrix"], np.float64).reshape(n_samples, -1), packed["names"])
    variables: dict[str, Variable] = {
        name: Covariate(name, np.array(v["values"], np.float64))
        if "values" in v
        else Factor(name, tuple(v["levels"]), np.array(v["codes"], np.intp), v["is_logical"])
        for name, v in packed["variables"].items()
    }
    return from_formula(parse_formula(packed["formula"]), variables, n_samples)
