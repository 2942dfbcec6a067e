import gc


def pytest_collection_finish() -> None:
    """TensorFlow's import leaves a million objects, which each full collection would walk."""
    gc.freeze()
    gc.set_threshold(20_000, 20, 20)
