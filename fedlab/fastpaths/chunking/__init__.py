"""Runs a few clients at a time, when the values of all would not fit in memory."""
