"""Tensors and datasets as the runtime holds them."""
