"""Counts on other scales."""
