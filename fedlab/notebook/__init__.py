"""Magics and widgets: thin shells over the rest of fedlab."""
