"""The form in which the native runtime takes its programs."""

from typing import Any

from fedlab.compiler.bind_calls import bind_calls
from fedlab.compiler.fuse_local import fuse_local_functions
from fedlab.compiler.passes import Pass
from fedlab.compiler.remove_unused import remove_unused


def native_passes(transform_math_to_tf: bool = False) -> list[Pass]:
    return [bind_calls, remove_unused, *([fuse_local_functions] if transform_math_to_tf else [])]


def transform_to_native_form(comp: Any, transform_math_to_tf: bool = False) -> Any:
    """The same computation with every call bound once, in order, and the unused ones gone.

    With `transform_math_to_tf`, each function that places nothing becomes one TensorFlow graph.
    """
    for rewrite in native_passes(transform_math_to_tf):
        comp = rewrite(comp)
    return comp
