"""The values that a trace keeps: tensors by client, their statistics, and how they are packed."""
