"""Factories that stack executors, and the contexts that run computations on the stacks."""
