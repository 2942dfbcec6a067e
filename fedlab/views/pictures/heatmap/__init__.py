"""`Trace.heatmap`: one number for each round and client."""
