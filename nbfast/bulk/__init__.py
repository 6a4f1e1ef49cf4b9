"""Bulk differential expression (Love, Huber and Anders 2014)."""
