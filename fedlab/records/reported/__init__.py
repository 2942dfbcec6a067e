"""Rounds that ran outside fedlab: from what their training loop reported, to a `Run`."""
