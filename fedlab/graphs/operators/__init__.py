"""The graphs behind the language's operators."""
