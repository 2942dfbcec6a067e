"""Makes the variables of a staged function start afresh on every call."""

from collections.abc import Callable
from types import FrameType
from typing import Any

from fedlab.graphs import tf
from fedlab.language import source

_GLOBAL_GENERATORS = ("global_seed_generator", "get_global_generator")

SHARED_GENERATOR_ADVICE = (
    "For random numbers, use tf.random.normal and its relatives, or a keras.random.SeedGenerator() "
    "made inside the function."
)


def fresh_on_each_call(next_creator: Callable[..., Any], **kwargs: Any) -> Any:
    """A variable creator. TensorFlow's own would lift the variable out of the graph."""
    given = kwargs["initial_value"]
    initial = given if callable(given) else lambda: given
    for frame in source.running_frames():
        if frame.f_code.co_name in _GLOBAL_GENERATORS:  # It would outlive the graph that it is in.
            raise TypeError(
                "A tf_computation cannot use a global random generator, because it has to run on "
                f"other machines. {SHARED_GENERATOR_ADVICE}"
            )
        if _makes_unseeded_generator(frame):
            initial = _randomized(initial)
    return next_creator(
        **kwargs | {"initial_value": initial, "experimental_enable_variable_lifting": False}
    )


def _makes_unseeded_generator(frame: FrameType) -> bool:
    """Keras picks such a generator's seed in Python, so every client would draw the same."""
    is_constructor = frame.f_code.co_qualname == "SeedGenerator.__init__"
    return is_constructor and getattr(frame.f_locals["self"], "_initial_seed", 0) is None


def _randomized(initial: Callable[[], Any]) -> Callable[[], Any]:
    def draw() -> Any:
        state = tf.convert_to_tensor(initial())
        return tf.cast(tf.random.uniform(state.shape, 0, 2**30, tf.int64), state.dtype)

    return draw
