"""The questions that TensorFlow Federated lets a program ask of any node of the IR."""

from collections.abc import Callable
from typing import Any, Protocol


class Message(Protocol):
    """A protobuf message. Naming its class would make the language depend on protobuf."""

    def SerializeToString(self) -> bytes: ...


_serialize: Callable[[Any], Any] | None = None


def set_serializer(serialize: Callable[[Any], Any]) -> None:
    """The wire format lies above the language, so the package's top says how to reach it."""
    global _serialize
    _serialize = serialize


def _is(class_name: str) -> Callable[[Any], bool]:
    def test(self: object) -> bool:
        return type(self).__name__ == class_name

    test.__doc__ = f"Returns whether this node is a `{class_name}`."
    return test


class NodeMethods:
    is_reference = _is("Reference")
    is_selection = _is("Selection")
    is_struct = _is("Struct")
    is_call = _is("Call")
    is_lambda = _is("Lambda")
    is_block = _is("Block")
    is_intrinsic = _is("Intrinsic")
    is_data = _is("Data")
    is_compiled_computation = _is("CompiledComputation")

    @property
    def proto(self) -> Message:
        """The node as a `computation_pb2.Computation`."""
        assert _serialize, "importing fedlab sets it"
        return _serialize(self)

    def compact_representation(self) -> str:
        """Returns the expression on one line, as `str` does."""
        return str(self)
