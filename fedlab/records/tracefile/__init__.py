"""The `.fedtrace` format. `files` reads and writes it, and `schema` lists its fields."""
