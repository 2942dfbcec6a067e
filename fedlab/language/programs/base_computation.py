"""What a context or a trace needs to know of a computation."""

import itertools

from fedlab.language import ir
from fedlab.language.programs import steps
from fedlab.language.types import FunctionType

_serials = itertools.count(1)


class BaseComputation:
    """A function of the IR. Its subclass, `fl.Computation`, can be called from Python."""

    algorithm_info: object = None
    """What a trace should know of it, if it is a round of training or an evaluation."""

    def __init__(self, node: ir.Node) -> None:
        signature = node.type_signature
        if not isinstance(signature, FunctionType):
            raise TypeError(f"`node` must have a function type, got {signature}.")
        self._node, self._signature = node, signature
        self.serial_number = next(_serials)
        self.__name__ = steps.function_name(node)

    @property
    def type_signature(self) -> FunctionType:
        """The type of its parameter and of its result."""
        return self._signature

    def to_building_block(self) -> ir.Node:
        """Returns its IR: the tree of expressions that the runtime evaluates."""
        return self._node
