"""PyTorch models in a round. Their steps are Python functions, and their weights NumPy arrays."""
