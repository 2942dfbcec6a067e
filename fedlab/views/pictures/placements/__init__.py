"""`Trace.placements`: what ran at the server and the clients, and what moved between them."""
