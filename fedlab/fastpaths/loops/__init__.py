"""Rewrites loops over datasets, which tf.data starts slowly, as iterators."""
