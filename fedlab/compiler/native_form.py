"""The form in which the native runtime takes its programs."""

from fedlab.compiler.bind_calls import bind_calls
from fedlab.compiler.fuse_local import fuse_local_functions
from fedlab.compiler.passes import GenericPass, Program
from fedlab.compiler.remove_unused import remove_unused


def native_passes(transform_math_to_tf: bool = False) -> list[GenericPass]:
    return [bind_calls, remove_unused, *([fuse_local_functions] if transform_math_to_tf else [])]


def transform_to_native_form(comp: Program, transform_math_to_tf: bool = False) -> Program:
    """Compiles a computation as the contexts do: `bind_calls`, and then `remove_unused`.

    Args:
        comp: A computation, or a node of its IR.
        transform_math_to_tf: Whether to run `fuse_local_functions` afterwards.

    Returns:
        A new computation or node that gives the same results.
    """
    for rewrite in native_passes(transform_math_to_tf):
        comp = rewrite(comp)
    return comp
