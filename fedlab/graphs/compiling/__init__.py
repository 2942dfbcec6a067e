"""Graphs for XLA and IREE."""
