"""Executors in other processes: the remote executor, its transport, and the service."""
