"""Ways to make one update at the server of the clients' updates."""
