"""What a trace, a compilation or a context shows as a cell's result."""
