"""Runs a function on all the clients of a leaf in one TensorFlow call."""
