"""Hosting the executor service: in processes, on Ray or by itself, and the contexts over it."""
