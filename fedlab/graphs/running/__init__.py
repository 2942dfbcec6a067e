"""Loading a graph and running it, with its prints and its search for a NaN."""
