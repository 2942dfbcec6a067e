"""Keras models as learners. A client's step is a TensorFlow graph."""
