"""What makes a function on the IR a pass that users can apply."""

import functools
from collections.abc import Callable
from typing import Protocol, TypeVar, cast

from fedlab.frontend.computation import Computation
from fedlab.frontend.parameters import Parameters
from fedlab.language import ir
from fedlab.language.errors import short_tracebacks

Pass = Callable[[Computation], Computation]
Program = TypeVar("Program", Computation, ir.Node)


class GenericPass(Protocol):
    def __call__(self, comp: Program) -> Program: ...


def compiler_pass(rewrite: Callable[[ir.Node], ir.Node]) -> GenericPass:
    """The pass takes a computation or a node, and returns the same kind of thing."""

    @functools.wraps(rewrite, assigned=("__module__", "__name__", "__qualname__", "__doc__"))
    def run(comp: Computation | ir.Node) -> Computation | ir.Node:
        if isinstance(comp, ir.Node):
            return rewrite(comp)
        if not isinstance(comp, Computation):
            raise TypeError(
                f"`comp` must be a computation with declared types, or its IR; got {comp!r}."
            )
        node = rewrite(comp.to_building_block())
        parameter = getattr(node.type_signature, "parameter", None)
        return Computation(node, Parameters(comp.declared_parameters.names, parameter))

    del run.__wrapped__  # Or `help` would show the parameter of `rewrite`.
    return cast(GenericPass, short_tracebacks()(run))
