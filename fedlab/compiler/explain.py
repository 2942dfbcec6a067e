"""A computation before and after each pass."""

import inspect
from collections.abc import Sequence

from fedlab.compiler.native_form import native_passes
from fedlab.compiler.passes import Pass
from fedlab.frontend.computation import Computation
from fedlab.language.errors import short_tracebacks
from fedlab.views.reprs.compilation import Compilation, Stage


@short_tracebacks()
def explain_compilation(
    comp: Computation, passes: Sequence[Pass] | None = None, *, transform_math_to_tf: bool = False
) -> Compilation:
    """Runs compiler passes one after another, and shows what each one changed.

    Args:
        comp: A computation with declared types.
        passes: Functions that each take a computation and return one. By default, the passes of
            `transform_to_native_form`.
        transform_math_to_tf: Whether the default passes include `fuse_local_functions`.

    Returns:
        The computation before and after each pass. It prints as text, and a notebook draws it.

    Example:
        >>> import fedlab as fl
        >>> total = fl.federated_computation(lambda x: fl.federated_sum(x), fl.type_at_clients(int))
        >>> "remove_unused" in str(fl.framework.explain_compilation(total))
        True
    """
    if not isinstance(comp, Computation):
        raise TypeError(f"`comp` must be a computation with declared types, got {comp!r}.")
    stages = []
    for rewrite in native_passes(transform_math_to_tf) if passes is None else passes:
        name, before, comp = getattr(rewrite, "__name__", repr(rewrite)), comp, rewrite(comp)
        if not isinstance(comp, Computation):
            raise TypeError(f"The pass {name} must return a computation, got {comp!r}.")
        summary = (inspect.getdoc(rewrite) or "").partition("\n")[0]
        stages.append(Stage(name, summary, before.to_building_block(), comp.to_building_block()))
    return Compilation(stages)
