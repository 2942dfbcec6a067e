"""The executor that counts what is sent to its target and fetched from it."""

from __future__ import annotations

import collections
import math
import threading
import warnings
from typing import Any

import numpy as np

from fedlab.executors.forwarding import ForwardedValue, ForwardingExecutor
from fedlab.graphs import tf
from fedlab.graphs.data import conversion, specs
from fedlab.kernel.base import Executor
from fedlab.kernel.call_state import current_site
from fedlab.language import ir
from fedlab.language.type_system import dtypes, shapes
from fedlab.language.types import StructType, TensorType, Type, TypeSpec
from fedlab.tracing import sizes

MAX_ENTRIES = 1_000_000


class Tally:
    """The tensors that went one way: the count of elements, or of characters, and the dtype."""

    def __init__(self) -> None:
        self.bits = 0
        self._by_client: dict[int, list[tuple[int, Any]]] = collections.defaultdict(list)
        self._seen = 0
        self._lock = threading.Lock()

    def add(self, value: Any, type_spec: Type) -> None:
        """Functions and sequences count as nothing, and data from a backend as its type says."""
        if isinstance(type_spec, StructType):
            elements = [value] * len(type_spec) if isinstance(value, ir.Data) else value
            for element, element_type in zip(elements, type_spec, strict=True):
                self.add(element, element_type)
        elif isinstance(type_spec, TensorType):
            dtype = type_spec.dtype
            if isinstance(value, ir.Data):
                count = (
                    0
                    if dtype == dtypes.STRING
                    else shapes.num_elements_in_shape(type_spec.shape) or 0
                )
            else:
                count = (
                    sizes.payload(value) if dtype == dtypes.STRING else math.prod(np.shape(value))
                )
            width = {"U": 8, "b": 1}.get(dtype.kind) or 8 * dtype.itemsize
            with self._lock:
                self.bits += count * width
                self._seen += 1
                if self._seen <= MAX_ENTRIES:
                    self._by_client[current_site().serves.start].append((count, dtype))

    def history(self) -> list[list[Any]]:
        """Client by client, and for each in the order of time."""
        if self._seen > MAX_ENTRIES:
            message = f"A size history keeps its first {MAX_ENTRIES:,} entries; the bits are exact."
            warnings.warn(message, stacklevel=3)
        with self._lock:
            rows = sorted(self._by_client.items())
            return [[count, specs.tf_dtype(dtype)] for _, row in rows for count, dtype in row]


class SizingExecutor(ForwardingExecutor):
    """Counts each tensor that `create_value` sends to its target, and that `compute` takes back.

    Args:
        target: The executor that does the work.
    """

    def __init__(self, target: Executor, *, _tallies: tuple[Tally, Tally] | None = None) -> None:
        super().__init__(target)
        self._sent, self._fetched = _tallies or (Tally(), Tally())

    @property
    def broadcast_history(self) -> list[list[int | tf.DType]]:
        return self._sent.history()

    @property
    def aggregate_history(self) -> list[list[int | tf.DType]]:
        return self._fetched.history()

    async def create_value(
        self, value: object, type_spec: TypeSpec | None = None
    ) -> ForwardedValue:
        made = await super().create_value(value, type_spec)
        self._sent.add(conversion.convert(value, made.type_signature), made.type_signature)
        return made

    async def _compute(self, value: ForwardedValue) -> Any:
        result = await super()._compute(value)
        self._fetched.add(result, value.type_signature)
        return result
