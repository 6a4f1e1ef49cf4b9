"""Counts in memory or on disk, their labels, and joins by id."""
