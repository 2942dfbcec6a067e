"""The executor that does not repeat work."""

import asyncio
import collections
import hashlib
import weakref
from collections.abc import Awaitable, Callable, Hashable
from typing import Any

import numpy as np

from fedlab.executors.forwarding import ForwardedValue, ForwardingExecutor
from fedlab.graphs.data import conversion, datasets, values
from fedlab.graphs.running import loader
from fedlab.kernel import base
from fedlab.kernel.base import Elements, Executor, ExecutorValue
from fedlab.language import ir, structure, types
from fedlab.language.structure import Struct
from fedlab.language.type_system import shapes
from fedlab.language.types import TypeSpec
from fedlab.python_steps.function import calls_python

MAX_BYTES = 32 * 2**20


class CachingExecutor(ForwardingExecutor):
    """Sends an identical value or function to its target once, and makes a pure call once.

    A call that draws random numbers, prints, asserts, reads a file or has any other effect always
    runs, and so does a Python step.

    Args:
        target_executor: The executor that does the work.
        max_entries: How many of the latest values are kept. They may hold 32 MiB of tensors.
    """

    def __init__(self, target_executor: Executor, max_entries: int = 1000) -> None:
        super().__init__(target_executor)
        self._max_entries = max_entries
        self._cache: collections.OrderedDict[Hashable, tuple[Any, int]] = collections.OrderedDict()
        self._bytes = 0
        self._making: weakref.WeakValueDictionary[str, asyncio.Lock] = weakref.WeakValueDictionary()

    async def create_value(
        self, value: object, type_spec: TypeSpec | None = None
    ) -> ForwardedValue:
        value, type_spec = base.typed(value, type_spec)
        value = _snapshot(conversion.convert(value, type_spec))
        key = _digest("value", str(type_spec), _identify(value))
        made = await self._once(key, type_spec, super().create_value, value, type_spec)
        made._is_pure = isinstance(value, ir.Node) and _is_pure(value)
        return made

    async def create_call(
        self, fn: ExecutorValue, arg: ExecutorValue | None = None
    ) -> ForwardedValue:
        given = [base.own(value, ForwardedValue) for value in (fn, arg) if value is not None]
        key = _digest("call", *map(_key, given)) if getattr(fn, "_is_pure", False) else None
        return await self._once(key, base.result_type(fn, arg), super().create_call, *given)

    async def create_struct(self, elements: Elements) -> ForwardedValue:
        struct, struct_type = base.own_elements(elements, ForwardedValue)
        key = _digest("struct", str(struct_type), *map(_key, struct))
        return await self._once(key, struct_type, super().create_struct, struct)

    async def create_selection(self, source: ExecutorValue, index: int) -> ForwardedValue:
        position, element_type = base.selected(base.own(source, ForwardedValue), index)
        key = _digest("selection", _key(source), str(position))
        return await self._once(key, element_type, super().create_selection, source, position)

    async def _once(
        self,
        key: str | None,
        type_spec: types.Type,
        make: Callable[..., Awaitable[Any]],
        *args: Any,
    ) -> Any:
        """With no key, the value cannot be recognised again."""
        if key is None:
            return await make(*args)
        async with self._making.setdefault(key, asyncio.Lock()):
            if key in self._cache:
                self._cache.move_to_end(key)
                # A new handle, because tracing notes on each which step of which call made it.
                made: Any = ForwardedValue(self._cache[key][0], self)
            else:
                made = await make(*args)
                self._keep(key, made.internal_representation)
        # Its containers may differ from the first's.
        made._cache_key, made.type_signature = key, type_spec
        return made

    def _keep(self, key: str, target_value: Any) -> None:
        size = _size(target_value.type_signature)
        if size > MAX_BYTES:
            return
        self._cache[key] = target_value, size
        self._bytes += size
        while len(self._cache) > self._max_entries or self._bytes > MAX_BYTES:
            self._bytes -= self._cache.popitem(last=False)[1][1]

    def close(self) -> None:
        self._cache.clear()
        self._bytes = 0
        super().close()


def _key(value: Any) -> str | None:
    return getattr(value, "_cache_key", None)


def _digest(*parts: str | None) -> str | None:
    return None if None in parts else hashlib.sha256(repr(parts).encode()).hexdigest()


def _snapshot(value: Any) -> Any:
    """A tensor may share the memory of the user's array, which may change after it is cached."""
    if isinstance(value, list):
        return list(map(_snapshot, value))
    if isinstance(value, Struct):
        return structure.with_values(value, map(_snapshot, value))
    return value.copy() if isinstance(value, np.ndarray) else value


def _identify(value: Any) -> str | None:
    """None for a dataset or loaded data, which may be different each time that it is read."""
    if isinstance(value, Struct | list):
        return _digest(*map(_identify, value))
    if isinstance(value, ir.Node):
        return None if any(isinstance(n, ir.Data) for n in ir.walk(value)) else value.fingerprint
    if datasets.is_sequence(value):
        return None
    plain = values.to_numpy(value) if values.is_tensor(value) else value
    array = np.array(plain, object) if isinstance(plain, bytes) else np.asarray(plain)
    content = repr(array.tolist()).encode() if array.dtype == object else array.tobytes()
    return f"{array.shape}{hashlib.sha256(content).hexdigest()}"


def _is_pure(function: ir.Node) -> bool:
    graphs = [node.graph for node in ir.walk(function) if isinstance(node, ir.CompiledComputation)]
    if calls_python(function):
        return False
    has_operators = any(isinstance(node, ir.Intrinsic) for node in ir.walk(function))
    takes_functions = any(
        types.contains(t, types.FunctionType) for t in function.type_signature.children()
    )
    return not (has_operators or takes_functions or not all(loader.load(g).is_pure for g in graphs))


def _size(type_spec: types.Type) -> int:
    """A tensor whose size the type leaves open is charged an eighth of the cache."""
    total = 0
    for component in types.walk(type_spec) if not isinstance(type_spec, types.FunctionType) else ():
        if isinstance(component, types.TensorType):
            count = shapes.num_elements_in_shape(component.shape)
            total += MAX_BYTES // 8 if count is None else count * (component.dtype.itemsize or 64)
    return total
