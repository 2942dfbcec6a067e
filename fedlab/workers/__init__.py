"""Hosting the executor service: worker processes, and the tokens that guard them."""
