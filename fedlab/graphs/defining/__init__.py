"""From a Python function to a graph that stands alone."""
