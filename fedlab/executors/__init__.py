"""Executors, one a file, all behind the interface in `base`."""
