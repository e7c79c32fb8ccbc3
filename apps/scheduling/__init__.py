"""Placement decisions: a snapshot in, a decision out. Nothing here imports Django."""
