"""Checks of an analysis: its samples, and how its calls stand up to omissions and shuffles."""
