"""Reports: one self-contained HTML page for an analysis."""

from nbfast.report.bulk import bulk_report
from nbfast.report.cells import cell_report

__all__ = ["bulk_report", "cell_report"]
