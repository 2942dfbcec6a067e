"""The contexts that run computations: on a stack of executors, or on the reference interpreter."""
