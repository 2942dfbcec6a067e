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
    """Applies compiler passes in turn, and shows what each did, as text and as a graph.

    The passes are those of `transform_to_native_form`, unless `passes` lists others: any functions
    from a computation to a computation.
    """
    if not isinstance(comp, Computation):
        raise TypeError(f"Expected a computation with declared types, not {comp!r}.")
    stages = []
    for rewrite in native_passes(transform_math_to_tf) if passes is None else passes:
        name, before, comp = getattr(rewrite, "__name__", repr(rewrite)), comp, rewrite(comp)
        if not isinstance(comp, Computation):
            raise TypeError(f"The pass {name} must return a computation, not {comp!r}.")
        summary = (inspect.getdoc(rewrite) or "").partition("\n")[0]
        stages.append(Stage(name, summary, before.to_building_block(), comp.to_building_block()))
    return Compilation(stages)
