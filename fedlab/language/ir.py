"""The intermediate representation: a small typed lambda calculus whose nodes know their line."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike

from fedlab.language import operators, structure, types
from fedlab.language.programs.node_methods import NodeMethods
from fedlab.language.source import SourceLine
from fedlab.language.type_system import nesting
from fedlab.language.types import FunctionType, StructType, TensorType, Type, TypeSpec


class Node(NodeMethods):
    """An expression of the IR. A node is checked when it is made, and cannot be changed.

    Args:
        type_signature: The type of its value.
        location: The line of the user's code that made it, if known. Every subclass takes it too.

    Example:
        >>> import fedlab as fl
        >>> total = fl.federated_computation(lambda x: fl.federated_sum(x), fl.type_at_clients(int))
        >>> print(total.to_building_block())
        (x -> (let v1=federated_sum(x) in v1))
    """

    def __init__(self, type_signature: Type, location: SourceLine | None) -> None:
        self.type_signature = type_signature
        self.location = location
        below = max((child.depth for child in self.children()), default=0)
        self.depth: int = nesting.check_program_depth(below + 1)

    def children(self) -> tuple[Node, ...]:
        """Returns the nodes that are directly inside this one."""
        return ()

    @functools.cached_property
    def free_names(self) -> frozenset[str]:
        """The names that this expression uses and does not bind."""
        return self._free_names()

    def _free_names(self) -> frozenset[str]:
        return frozenset().union(*(child.free_names for child in self.children()))

    @functools.cached_property
    def fingerprint(self) -> str:
        """Equal for expressions that are the same apart from source lines and containers."""
        own = type(self).__name__, str(self.type_signature), self._content()
        below = [child.fingerprint for child in self.children()]
        return hashlib.sha256(repr((own, below)).encode()).hexdigest()

    def _content(self) -> object:
        """What sets it apart, beside its type and children."""
        return getattr(self, "name", None)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.type_signature}: {self}>"

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self.formatted_representation())

    def formatted_representation(self) -> str:
        """Returns the expression as text, with each local on its own line."""
        return str(self)


class Reference(Node):
    """A use of a parameter of a `Lambda`, or of a local of a `Block`.

    Args:
        name: The name of the parameter or local.
        type_spec: Its type.
    """

    def __init__(
        self, name: str, type_spec: TypeSpec, *, location: SourceLine | None = None
    ) -> None:
        super().__init__(types.to_type(type_spec), location)
        self.name = name

    def _free_names(self) -> frozenset[str]:
        return frozenset([self.name])

    def __str__(self) -> str:
        return self.name


class Selection(Node):
    """One element of a struct.

    Args:
        source: The struct.
        name: The name of the element.
        index: Its position, if `name` is None.
    """

    def __init__(
        self,
        source: Node,
        name: str | None = None,
        index: int | None = None,
        *,
        location: SourceLine | None = None,
    ) -> None:
        struct = source.type_signature
        if not isinstance(struct, StructType):
            raise TypeError(f"`source` must be a struct, got {struct}.")
        key = index if name is None else name
        if key is None:
            raise ValueError("A selection needs a name or an index.")
        self.source = source
        self.index = structure.index_of(struct, key)
        self.name = structure.names(struct)[self.index]
        self.by_name = name is not None
        super().__init__(struct[self.index], location)

    def as_index(self) -> int:
        """Returns the position of the element, even if it was selected by name."""
        return self.index

    def children(self) -> tuple[Node, ...]:
        return (self.source,)

    def _content(self) -> object:
        return self.index

    def __str__(self) -> str:
        return f"{self.source}.{self.name}" if self.by_name else f"{self.source}[{self.index}]"


class Struct(Node, structure.Struct[Node]):
    """A struct of expressions.

    Args:
        elements: Nodes, or (name, node) pairs.
        container_type: The Python container in which its value is returned.
    """

    def __init__(
        self,
        elements: Iterable[Node | tuple[str | None, Node]],
        container_type: type | None = None,
        *,
        location: SourceLine | None = None,
    ) -> None:
        pairs = [(None, item) if isinstance(item, Node) else item for item in elements]
        self.elements: structure.Struct[Node] = structure.Struct(pairs)
        self._names, self._values = self.elements._names, self.elements._values
        self.container_type = container_type
        element_types = [(name, node.type_signature) for name, node in pairs]
        super().__init__(types.struct_type(element_types, container_type), location)

    def children(self) -> tuple[Node, ...]:
        return tuple(self.elements)

    def __str__(self) -> str:
        return str(self.elements)

    # A node is itself and no other, however much it holds.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __bool__(self) -> bool:
        return True


class Call(Node):
    """A call of a function.

    Args:
        function: A node of a function type.
        argument: What it is called with, or None if it has no parameter.
    """

    def __init__(
        self, function: Node, argument: Node | None = None, *, location: SourceLine | None = None
    ) -> None:
        given = None if argument is None else argument.type_signature
        self.function = function
        self.argument = argument
        super().__init__(result_of_call(function.type_signature, given), location)

    def children(self) -> tuple[Node, ...]:
        return (self.function,) if self.argument is None else (self.function, self.argument)

    def __str__(self) -> str:
        function = self.function.name if isinstance(self.function, Lambda) else None
        return f"{function or self.function}({'' if self.argument is None else self.argument})"


def result_of_call(function: Type, argument: Type | None) -> Type:
    """The type that a call returns, or a `TypeError` if it cannot be made."""
    if not isinstance(function, FunctionType):
        raise TypeError(f"A value of type {function} is not a function, so it cannot be called.")
    if not function.accepts(argument):
        given = "no argument" if argument is None else f"an argument of type {argument}"
        raise TypeError(f"A function of type {function} cannot be called with {given}.")
    return function.result


class Lambda(Node):
    """A function whose body is an expression of the IR.

    Args:
        parameter_name: The name of its parameter, or None if it has none.
        parameter_type: The type of its parameter, or None if it has none.
        result: Its body.
        name: The name of the Python function that it was made from.
    """

    type_signature: FunctionType

    def __init__(
        self,
        parameter_name: str | None,
        parameter_type: TypeSpec | None,
        result: Node,
        *,
        name: str = "lambda",
        location: SourceLine | None = None,
    ) -> None:
        if (parameter_name is None) != (parameter_type is None):
            raise ValueError("A lambda's parameter needs both a name and a type, or neither.")
        self.result = result
        super().__init__(FunctionType(parameter_type, result.type_signature), location)
        self.parameter_name = parameter_name
        self.parameter_type = self.type_signature.parameter
        self.name = name

    def _content(self) -> object:
        return self.name, self.parameter_name

    def children(self) -> tuple[Node, ...]:
        return (self.result,)

    def _free_names(self) -> frozenset[str]:
        return self.result.free_names - {self.parameter_name}

    def __str__(self) -> str:
        return f"({self.parameter_name or ''} -> {self.result})"

    def formatted_representation(self) -> str:
        return f"({self.parameter_name or ''} -> {self.result.formatted_representation()})"


class Block(Node):
    """Local variables, and a result that may use them.

    Args:
        local_symbols: (name, node) pairs, which are evaluated in order.
        result: The value of the block.
    """

    def __init__(
        self,
        local_symbols: Iterable[tuple[str, Node]],
        result: Node,
        *,
        location: SourceLine | None = None,
    ) -> None:
        self.locals = tuple(local_symbols)
        self.result = result
        super().__init__(result.type_signature, location)

    def _content(self) -> object:
        return [name for name, _ in self.locals]

    def children(self) -> tuple[Node, ...]:
        return (*(value for _, value in self.locals), self.result)

    def _free_names(self) -> frozenset[str]:
        free = set(self.result.free_names)
        for name, value in reversed(self.locals):
            free.discard(name)
            free |= value.free_names
        return frozenset(free)

    def __str__(self) -> str:
        bindings = ",".join(f"{name}={value}" for name, value in self.locals)
        return f"(let {bindings} in {self.result})"

    def formatted_representation(self) -> str:
        bindings = "".join(f"  {name} = {value}\n" for name, value in self.locals)
        return f"let\n{bindings}in {self.result}"


class Intrinsic(Node):
    """A federated operator.

    Args:
        uri: Its name in the IR, such as `"federated_sum"`.
        type_signature: Its function type in this use.
    """

    def __init__(
        self, uri: str, type_signature: TypeSpec, *, location: SourceLine | None = None
    ) -> None:
        super().__init__(types.to_type(type_signature), location)
        self.operator = operators.lookup(uri)
        self.uri = uri
        self.name = self.operator.name

    def __str__(self) -> str:
        return self.uri


class Data(Node):
    """A value that a data backend loads, in the place where it is needed.

    Args:
        uri: The name under which the backend finds it.
        type_spec: Its type: a tensor, a sequence, or a struct of those.
    """

    def __init__(
        self, uri: str, type_spec: TypeSpec, *, location: SourceLine | None = None
    ) -> None:
        super().__init__(types.to_type(type_spec), location)
        if not isinstance(uri, str):
            raise TypeError(f"`uri` must be a string, got {uri!r}.")
        if types.contains(self.type_signature, types.FederatedType, FunctionType):
            raise TypeError(
                f"`type_spec` must hold only tensors and sequences, got {self.type_signature}."
            )
        self.uri = uri

    def _content(self) -> object:
        return self.uri

    def __str__(self) -> str:
        return f"data({self.uri!r})"

    def refuse(self) -> NoReturn:
        """Raises the `TypeError` of an executor that has no data backend."""
        raise TypeError(
            f"No data backend can load {self}. Give the leaf executors one, as in "
            "local_executor_factory(leaf_executor_fn=lambda device: "
            "DataExecutor(EagerTFExecutor(device), backend))."
        )


class Literal(Node):
    """A constant tensor.

    Args:
        value: The constant, which is copied.
        type_signature: Its type.
    """

    type_signature: TensorType

    def __init__(
        self, value: ArrayLike, type_signature: TensorType, *, location: SourceLine | None = None
    ) -> None:
        super().__init__(type_signature, location)
        # A copy, so that later changes to the user's array leave the program alone.
        self.value = np.array(value, object if type_signature.dtype.kind == "U" else None)
        self.value.flags.writeable = False

    def _content(self) -> object:
        return self.value.tolist() if self.value.dtype == object else self.value.tobytes()

    def __str__(self) -> str:
        return str(self.value[()]) if self.value.ndim == 0 else f"constant:{self.type_signature}"


@dataclasses.dataclass(frozen=True, eq=False)
class TensorFlowGraph:
    """A serialised GraphDef, with the tensor that stands for each component of its two types.

    `effects` names an operation that waits for the asserts, prints and assignments.
    `python_callbacks` says that the graph calls Python, so it runs only where it was staged,
    and only while `owner` lives. `lines` has the user's line for each tag in a node's name.
    `python` does what the graph does, by calling the user's function on eager tensors.
    """

    graph_def: bytes
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    effects: str = ""
    python_callbacks: bool = False
    owner: object = None
    lines: Mapping[str, SourceLine] = dataclasses.field(default_factory=dict)
    python: Callable[[Sequence[Any]], list[Any]] | None = None

    @functools.cached_property
    def released(self) -> TensorFlowGraph:
        """A copy that does not keep TensorFlow's staged function alive, unless it needs that."""
        return dataclasses.replace(self, owner=self.owner if self.python_callbacks else None)

    @functools.cached_property
    def digest(self) -> str:
        bindings = repr((self.inputs, self.outputs, self.effects)).encode()
        return hashlib.sha256(self.graph_def + bindings).hexdigest()


class LocalFunction(Node):
    """Code that runs in one place: on a client, or at the server."""

    type_signature: FunctionType

    def __init__(
        self, type_signature: FunctionType, name: str, location: SourceLine | None
    ) -> None:
        super().__init__(type_signature, location)
        self.name = name

    def __str__(self) -> str:
        return self.name


class CompiledComputation(LocalFunction):
    """A local function that is a TensorFlow graph, as `tf_computation` makes it.

    Args:
        graph: The serialised graph.
        type_signature: Its function type.
        name: The name of the Python function that it was made from.
    """

    def __init__(
        self,
        graph: TensorFlowGraph,
        type_signature: FunctionType,
        *,
        name: str = "lambda",
        location: SourceLine | None = None,
    ) -> None:
        super().__init__(type_signature, name, location)
        self.graph = graph

    def _content(self) -> object:
        return self.name, self.graph.digest


def walk(node: Node) -> Iterator[Node]:
    """A node and all below it, parents first. One that is used twice is visited once."""
    seen: set[int] = set()
    pending = [node]
    while pending:
        current = pending.pop()
        if id(current) not in seen:
            seen.add(id(current))
            yield current
            pending.extend(reversed(current.children()))


def map_children(node: Node, function: Callable[[Node], Node]) -> Node:
    """`node` with `function` applied to each child, from left to right."""
    at = node.location
    match node:
        case Selection():
            source = function(node.source)
            named = node.by_name and node.name in structure.name_list(source.type_signature)  # type: ignore[arg-type]
            return Selection(source, node.name if named else None, node.index, location=at)
        case Struct():
            pairs = [(name, function(item)) for name, item in structure.to_elements(node.elements)]
            return Struct(pairs, node.container_type, location=at)
        case Call():
            return Call(*map(function, node.children()), location=at)
        case Lambda():
            result = function(node.result)
            return Lambda(
                node.parameter_name, node.parameter_type, result, name=node.name, location=at
            )
        case Block():
            bindings = [(name, function(value)) for name, value in node.locals]
            return Block(bindings, function(node.result), location=at)
    return node


Visit = Callable[[Node], Node]


def transform(root: Node, rewrite: Callable[[Node, Visit], Node]) -> Node:
    """Applies `rewrite(node, visit)`, which descends by calling `visit`, as through `map_children`.

    A node that is used twice is rewritten once.
    """
    done: dict[int, Node] = {}

    def visit(node: Node) -> Node:
        if id(node) not in done:
            done[id(node)] = rewrite(node, visit)
        return done[id(node)]

    return visit(root)


def transform_upwards(root: Node, rewrite: Visit) -> Node:
    """Rewrites every node, children first."""
    return transform(root, lambda node, visit: rewrite(map_children(node, visit)))
