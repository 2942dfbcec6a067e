"""`Trace.tree`: the executors that ran."""
