"""The body of a federated computation while it is being staged."""

from __future__ import annotations

import contextlib
import contextvars
from collections.abc import Iterator

from fedlab.language import ir
from fedlab.language.programs.naming import Namer


class Builder:
    """Binds each call to a local as it is made, so that it runs once however often it is used."""

    def __init__(self, enclosing: Builder | None) -> None:
        # Nested bodies may use the names of enclosing ones, so none of them reuses a name.
        self.namer: Namer = enclosing.namer if enclosing else Namer()
        self.enclosing = enclosing
        self.locals: list[tuple[str, ir.Node]] = []

    def bind(self, node: ir.Node, name: str | None = None) -> ir.Reference:
        name = self.namer.unique(name) if name else self.namer.numbered("v")
        self.locals.append((name, node))
        return ir.Reference(name, node.type_signature, location=node.location)

    def finish(self, result: ir.Node) -> ir.Node:
        return ir.Block(self.locals, result, location=result.location) if self.locals else result

    def is_inside(self, other: Builder) -> bool:
        return self is other or (self.enclosing is not None and self.enclosing.is_inside(other))


_current: contextvars.ContextVar[Builder | None] = contextvars.ContextVar(
    "fedlab builder", default=None
)


def current() -> Builder | None:
    return _current.get()


def require(what: str) -> Builder:
    builder = current()
    if builder is None:
        raise TypeError(
            f"{what} can be used only in the body of a function decorated with "
            "@fl.federated_computation, and not in TensorFlow code."
        )
    return builder


@contextlib.contextmanager
def building(builder: Builder | None) -> Iterator[None]:
    """With None, the block is TensorFlow code, even if a federated body is around it."""
    token = _current.set(builder)
    try:
        yield
    finally:
        _current.reset(token)
