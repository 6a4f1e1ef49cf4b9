"""Formulas, design matrices and contrasts."""

from nbfast.bulk.design.build import (
    build_design,
    check_replicates,
    columns_used,
    design_offset,
    reduced_design,
    terms_outside,
)
from nbfast.bulk.design.contrast import Contrast, resolve_contrast
from nbfast.bulk.design.expanded import Expanded, PriorGroup, expand_design
from nbfast.bulk.design.model import Design
from nbfast.bulk.design.variables import Factor

__all__ = [
    "Contrast",
    "Design",
    "Expanded",
    "Factor",
    "PriorGroup",
    "build_design",
    "check_replicates",
    "columns_used",
    "design_offset",
    "expand_design",
    "reduced_design",
    "resolve_contrast",
    "terms_outside",
]
