"""Factories that stack executors, in this process or over workers."""
