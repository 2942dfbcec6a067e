"""What the language knows of Python values: their types, their fields and their names."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from fedlab.language import ir, structure, types
from fedlab.language.aliases import PythonValue
from fedlab.language.programs.base_computation import BaseComputation
from fedlab.language.structure import Struct
from fedlab.language.type_system import containers, dtypes, nesting
from fedlab.language.types import SequenceType, StructType, TensorType, Type

# The wire format lies above this package, and adds the reader of its `Computation` message.
NODE_READERS: dict[type, Callable[[Any, Type | None], ir.Node]] = {}


@dataclasses.dataclass(frozen=True)
class Argument:
    name: str
    value: PythonValue
    type: Type


class Mismatch(Exception):
    """Gathers the path to the fault only after it is raised, so that good values cost no time.

    If `problem` quotes a value or a key, `unquoted` says the same without it.
    """

    def __init__(self, problem: str, kind: type[Exception] = TypeError, unquoted: str = "") -> None:
        self.problem, self.kind, self.unquoted = problem, kind, unquoted or problem
        self.path: list[str] = []

    def within(self, part: str) -> "Mismatch":
        self.path.insert(0, part)
        return self

    def explained(self, subject: str, quotes: bool = True) -> Exception:
        problem = self.problem if quotes else self.unquoted
        return self.kind(f"{', '.join([subject, *self.path])}: {problem}")


def expected(wanted: object, value: Any, hint: str = "") -> Mismatch:
    start = f"expected {wanted}, but got"
    return Mismatch(
        f"{start} {describe(value)}.{hint}", unquoted=f"{start} {describe(value, False)}.{hint}"
    )


@contextlib.contextmanager
def explained(subject: str) -> Iterator[None]:
    try:
        yield
    except Mismatch as fault:
        raise fault.explained(subject) from None


@nesting.limited(nesting.check_type_depth)
def infer_type(value: object) -> Type:
    """Gives the fedlab type of a value.

    Args:
        value: A tensor, an array, a Python scalar, a dataset, or a container of those.

    Returns:
        Its type. A Python `int` is an `int32` if it fits, and a `float` is a `float32`.

    Example:
        >>> import fedlab as fl, numpy as np
        >>> print(fl.types.type_from_tensors({"count": 3, "weights": np.zeros(2)}))
        <count=int32,weights=float64[2]>
    """
    given: Any = value  # TensorFlow's classes are known only by name here.
    if _is_array(value) or dtypes.is_tensorflow(value, "Variable"):
        return TensorType(given.dtype, given.shape)
    if dtypes.is_tensorflow(value, "data.Dataset"):
        return SequenceType(given.element_spec)
    if isinstance(value, int) and not isinstance(value, bool):
        return TensorType(np.int32 if -(2**31) <= value < 2**31 else np.int64)
    if dtypes.is_dtype(type(value)):
        return TensorType(type(value))
    if isinstance(declared := getattr(value, "type_signature", None), Type):
        return declared
    elements = containers.elements_of(value)
    if elements is not None:
        element_types = [(name, infer_type(element)) for name, element in elements]
        return types.struct_type(element_types, containers.container_of(value))
    if hasattr(value, "__tf_tensor__"):  # Such as a Keras variable.
        return infer_type(value.__tf_tensor__())
    raise TypeError(
        f"{describe(value)} has no fedlab type. Use tensors, arrays, numbers, strings, datasets, "
        "or lists, tuples, dicts and dataclasses of those."
    )


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) or dtypes.is_tensorflow(value, "Tensor")


def to_numpy(tensor: Any) -> Any:
    """It may share its memory with the tensor."""
    is_tensor = type(tensor) is not np.ndarray and dtypes.is_tensorflow(tensor, "Tensor")
    return tensor.numpy() if is_tensor else tensor


def describe(value: Any, quotes: bool = True) -> str:
    """A value in a few words, for an error message."""
    if value is None or isinstance(value, int | float | complex | str | bytes):
        if not quotes and value is not None:
            return f"a value of type {type(value).__name__}"
        text = repr(value)
        return text if len(text) <= 40 else f"{text[:37]}..."
    if _is_array(value):
        return f"an array of {value.dtype.name} with shape {list(value.shape)}"
    if dtypes.is_tensorflow(value, "data.Dataset"):
        return "a dataset"
    if isinstance(value, list | tuple | dict | set):
        return f"a {type(value).__name__} of length {len(value)}"
    return f"an object of class {type(value).__name__}"


def field_name(struct: StructType, index: int) -> str:
    name = structure.names(struct)[index]
    return f"field {name!r}" if name else f"element {index}"


def fields(value: Any, struct: StructType) -> list[Any]:
    """A container's elements in the order of `struct`."""
    names = structure.names(struct)
    if type(value) is dict and all(names) and tuple(value) == names:  # The usual cases, quickly.
        return list(value.values())
    if type(value) in (list, tuple) and len(value) == len(names):
        return list(value)
    try:
        if not isinstance(value, Struct):
            elements = containers.elements_of(value)
            if elements is None:
                raise expected(f"a struct {struct}", value)
            return containers.match(Struct(elements), struct)
        return containers.match(value, struct)
    except TypeError as error:
        unquoted = f"expected {struct}, but got {describe(value, False)} with other fields."
        raise Mismatch(str(error), unquoted=unquoted) from None


def as_node(value: Any, type_spec: Type | None = None) -> ir.Node | None:
    """The IR of a computation, a node or a `Computation` message; None for anything else."""
    if isinstance(value, ir.Node):
        return value
    if type(value) in NODE_READERS:
        return NODE_READERS[type(value)](value, type_spec)
    return value.to_building_block() if isinstance(value, BaseComputation) else None


def data_blocks(members: Sequence[Any]) -> list[ir.Data]:
    """What stands in these values for data that has yet to be loaded."""
    if not any(issubclass(kind, ir.Data | Struct) for kind in set(map(type, members))):
        return []
    return [
        component
        for member in members
        for component in structure.flatten(member)
        if type(component) is ir.Data
    ]
