"""Reports: one self-contained HTML page for an analysis."""

from nbfast.report.bulk_page import bulk_report
from nbfast.report.cell_page import cell_report
from nbfast.report.types_page import types_report

__all__ = ["bulk_report", "cell_report", "types_report"]
