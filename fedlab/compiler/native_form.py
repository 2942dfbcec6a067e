"""The form in which the native runtime takes its programs."""

from fedlab.compiler.bind_calls import bind_calls
from fedlab.compiler.remove_unused import remove_unused
from fedlab.frontend.computation import Computation


def transform_to_native_form(comp: Computation) -> Computation:
    """The same computation with every call bound once, in order, and the unused ones gone."""
    if not isinstance(comp, Computation):
        raise TypeError(f"Expected a computation with a type signature, not {comp!r}.")
    return Computation(remove_unused(bind_calls(comp.to_building_block())), comp._parameters)
