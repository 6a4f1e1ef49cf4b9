"""Reports: one self-contained HTML page for an analysis."""

from nbfast.report.bulk import bulk_report

__all__ = ["bulk_report"]
