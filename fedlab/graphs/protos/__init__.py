"""Reading, naming and writing GraphDef messages."""
