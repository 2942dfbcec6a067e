"""Types, placements, structs, the IR, the table of operators, the context stack and errors."""
