"""The `fedlab` command."""
