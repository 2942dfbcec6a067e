"""Between a Python function's several parameters and the one parameter of a computation."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from fedlab.language import structure, types
from fedlab.language.errors import count_of
from fedlab.language.python_values import Argument
from fedlab.language.structure import Struct
from fedlab.language.type_system import containers
from fedlab.language.types import StructType, Type

_P = inspect.Parameter
Spread = tuple[tuple[Any, ...], dict[str, Any]]


@dataclasses.dataclass(frozen=True)
class Parameters:
    """With two or more `names`, `type` is a struct that has a field for each, in that order."""

    names: tuple[str, ...]
    type: Type | None

    @property
    def spread(self) -> bool:
        return len(self.names) > 1

    def pack(self, function: str, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """What a call passes, as one value."""
        if self.type is None:
            if args or kwargs:
                raise TypeError(f"{function}() takes no arguments.")
            return None
        if not self.spread and not args and tuple(kwargs) == self.names:
            return kwargs[self.names[0]]
        if len(args) == 1 and not kwargs and (not self.spread or self._is_whole(args[0])):
            return args[0]
        # The fields of a struct may be passed one by one, whether or not the function has them so.
        if isinstance(self.type, StructType) and (args or kwargs or self.spread):
            return _bind(function, structure.names(self.type), args, kwargs)
        return _bind(function, self.names, args, kwargs)[0]

    def _is_whole(self, value: Any) -> bool:
        """Whether one value can stand for all the arguments."""
        type_spec = getattr(value, "type_signature", None)
        if isinstance(type_spec, Type):
            return isinstance(type_spec, StructType) and len(type_spec) == len(self.names)
        if isinstance(value, Mapping):
            return any(name in value for name in self.names)
        return len(containers.elements_of(value) or ()) == len(self.names)

    def arguments(self, packed: Any) -> list[Argument]:
        if self.type is None:
            return []
        if not self.spread:
            return [Argument(self.names[0], packed, self.type)]
        assert isinstance(self.type, StructType)
        try:
            values = containers.match(containers.from_container(packed), self.type)
        except TypeError as error:
            raise TypeError(f"The arguments, passed as one struct: {error}") from None
        return [Argument(*row) for row in zip(self.names, values, self.type, strict=True)]

    def unpack(self, function: Callable[..., Any], packed: Any = None) -> Spread:
        return self.spread_over(function, [argument.value for argument in self.arguments(packed)])

    def spread_over(self, function: Callable[..., Any], values: Sequence[Any]) -> Spread:
        """The `args` and `kwargs` that give `function` one value for each name."""
        bound = inspect.signature(function).bind_partial()
        bound.arguments.update(zip(self.names, values, strict=True))
        return bound.args, bound.kwargs


def _bind(
    function: str, names: Sequence[str | None], args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Struct[Any]:
    takes = f"{function}({', '.join(name or '_' for name in names)})"
    if len(args) > len(names):
        raise TypeError(f"{takes} takes {count_of(len(names), 'argument')}, but got {len(args)}.")
    rest = names[len(args) :]
    for name in kwargs:
        if name not in rest:
            problem = "got two values for" if name in names else "has no parameter"
            raise TypeError(f"{takes} {problem} {name!r}.")
    if missing := [repr(name or "_") for name in rest if name not in kwargs]:
        raise TypeError(f"{takes} is missing the argument {', '.join(missing)}.")
    return Struct(zip(names, [*args, *(kwargs[str(name)] for name in rest)], strict=True))


def python_parameters(function: Callable[..., Any], name: str) -> tuple[list[str], list[str]]:
    """The names of all parameters, and of those without a default."""
    parameters = inspect.signature(function).parameters.values()
    for parameter in parameters:
        if parameter.kind in (_P.VAR_POSITIONAL, _P.VAR_KEYWORD):
            raise TypeError(
                f"{name} takes {parameter}, but each parameter of a computation needs a name."
            )
    return [p.name for p in parameters], [p.name for p in parameters if p.default is _P.empty]


def declare(
    function: Callable[..., Any], name: str, type_spec: Type | None, several: bool | None = None
) -> Parameters:
    """Fits a parameter type to a function.

    `several` says whether a struct was written as separate arguments, if that is known.
    """
    every, required = python_parameters(function, name)
    takes = f"{name}({', '.join(every)})"
    if type_spec is None:
        if required:
            raise TypeError(f"{takes} needs arguments, but is used where it gets none.")
        return Parameters((), None)
    if not every:
        raise TypeError(f"{takes} has no parameter to take the type {type_spec}.")
    if len(required) <= 1 and not _fills_defaults(function, takes, type_spec, several):
        return Parameters(((required or every)[0],), type_spec)
    if not isinstance(type_spec, StructType):
        raise TypeError(f"{takes} needs a type for each parameter, but got only {type_spec}.")
    given = structure.names(type_spec)
    names = tuple(own or other for own, other in zip(given, every, strict=False))
    fits = len(set(names)) == len(given) and set(required) <= set(names) <= set(every)
    if not fits:
        raise TypeError(f"The parameters of {takes} do not match the types {type_spec}.")
    fields = list(zip(names, type_spec, strict=True))
    return Parameters(names, types.struct_type(fields))  # type: ignore[arg-type]


def _fills_defaults(
    function: Callable[..., Any], takes: str, type_spec: Type, several: bool | None
) -> bool:
    """Whether a struct is meant for several parameters, though only one of them needs a value."""
    parameters = inspect.signature(function).parameters
    if several is False or len(parameters) < 2:
        return False
    if not isinstance(type_spec, StructType) or len(type_spec) < 2:
        return False
    if names := structure.name_list(type_spec):
        return set(names) <= set(parameters)
    positional = [p for p in parameters.values() if p.kind is not _P.KEYWORD_ONLY]
    if several is None and len(type_spec) <= len(positional):
        raise TypeError(
            f"{takes} has defaults, so {type_spec} could be its first parameter or several. For "
            "several, give the types as separate arguments. For one, put * before the defaults."
        )
    return bool(several)
