"""Saved fits and models."""
