"""Computations and datasets that a worker caches for a driver, so that they are sent once.

The driver's `CacheIndex` decides what is in the worker's `ValueCache`. Both end with their
connection, so a restart empties them together, and a request never has to ask what the worker has.
"""

import collections
import dataclasses
import functools
import hashlib
import itertools
import threading
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any

from fedlab.graphs.data.arrays import ArraySequence
from fedlab.language import ir
from fedlab.language.errors import RetryableError
from fedlab.language.types import Type
from fedlab.proto.executor_pb2 import Value
from fedlab.python_steps.function import calls_python
from fedlab.wire import programs, shuffles
from fedlab.wire.blocks import Block
from fedlab.wire.compact import CompactReader, CompactWriter
from fedlab.wire.limits import Limit
from fedlab.wire.python import Trust, renew

MAX_CACHE_BYTES = 2**28  # For each driver.

_ENTRY_BYTES = 2**14  # What the objects of one cost, on top of its graph.
_digests: weakref.WeakKeyDictionary[ir.Node, bytes] = weakref.WeakKeyDictionary()


@dataclasses.dataclass(eq=False, slots=True)
class _Entry:
    key: Hashable
    number: int
    size: int
    owner: weakref.ref[Any] | None
    """A dataset is known by its identity, so its entry goes when it does."""
    users: int = 1
    is_confirmed: bool = False


class CacheIndex:
    """What one worker keeps: the most recently used that fit in `room` bytes."""

    def __init__(self, room: int, forget: Callable[[list[int]], None]) -> None:
        self._free_bytes, self._forget = room, forget
        self._entries: collections.OrderedDict[Hashable, _Entry] = collections.OrderedDict()
        self._numbers = itertools.count(1)
        self._collected: collections.deque[Hashable] = collections.deque()
        self._lock = threading.Lock()

    def use(self, key: Hashable) -> _Entry | None:
        """The entry, which stays until it is released. None if the worker may not have it."""
        with self._lock:
            while self._collected:  # First, because a new dataset may have a dead one's id.
                self._remove(self._entries.get(self._collected.popleft()))
            entry = self._entries.get(key)
            if entry is None or not entry.is_confirmed:
                return None
            entry.users += 1
            self._entries.move_to_end(key)
            return entry

    def add(self, key: Hashable, size: int, owner: Any = None) -> _Entry | None:
        """A new entry that is in use, or None if there is no room or it is on its way already."""
        size += _ENTRY_BYTES
        with self._lock:
            if key in self._entries or size > MAX_CACHE_BYTES:
                return None
            while size > self._free_bytes:
                oldest = next(iter(self._entries.values()), None)
                if oldest is None or oldest.users:
                    return None
                self._remove(oldest)
            on_collect = functools.partial(_note, self._collected, key)
            reference = None if owner is None else weakref.ref(owner, on_collect)
            self._entries[key] = entry = _Entry(key, next(self._numbers), size, reference)
            self._free_bytes -= size
            return entry

    def release(self, entries: Sequence[_Entry], succeeded: bool) -> None:
        """After a request that failed there is no telling what the worker has."""
        with self._lock:
            for entry in entries:
                entry.users -= 1
                entry.is_confirmed = succeeded
                if not entry.users and (not succeeded or entry.key == entry.number):
                    self._remove(entry)

    def _remove(self, entry: _Entry | None) -> None:
        if entry and self._entries.get(entry.key) is entry:
            del self._entries[entry.key]
            if entry.users:  # Its dataset has died on the way, but the request still needs it.
                self._entries[entry.number], entry.key = entry, entry.number
            else:
                self._free_bytes += entry.size
                self._forget([entry.number])


def _note(collected: collections.deque[Hashable], key: Hashable, _: object) -> None:
    collected.append(key)


class CachingWriter(CompactWriter):
    """Writes one request. Call `release` when it has been answered, or will not be."""

    def __init__(self, cache_index: CacheIndex, with_code: bool = False) -> None:
        super().__init__(with_code)
        self._cache_index = cache_index
        self._used: dict[Hashable, _Entry] = {}

    @property
    def release(self) -> Callable[[bool], None]:
        """Takes whether it succeeded. It does not hold on to the writer's blocks."""
        return functools.partial(self._cache_index.release, list(self._used.values()))

    def _node(self, node: ir.Node, message: Value) -> None:
        if isinstance(node, ir.Data):
            super()._node(node, message)
            return
        sent = None
        if isinstance(node, ir.Intrinsic):  # They are made afresh for each use.
            key: Hashable = node.uri, str(node.type_signature), node.location
        elif node in _digests:
            key = _digests[node]
        else:
            # Of all that is sent, so a function that moved to other lines is another one.
            sent = programs.serialize_node(node, self.with_code)
            key = hashlib.sha256(sent.SerializeToString(deterministic=True)).digest()
            if not calls_python(node):  # Such a step reads its globals as they are at each call.
                _digests[node] = key
        if not self._refer(key, message):
            message.computation.CopyFrom(sent or programs.serialize_node(node))
            self._offer(key, message.computation.ByteSize(), message)

    def _dataset(self, dataset: Any, element: Type, message: Value) -> None:
        key = id(dataset), str(element)
        if isinstance(dataset, ArraySequence):
            if not self._refer(key, message):
                first = len(self.attachments.blocks)
                super()._dataset(dataset, element, message)
                size = message.ByteSize() + sum(map(len, self.attachments.blocks[first:]))
                self._offer(key, max(size, dataset.nbytes), message, dataset)
            return
        passes = shuffles.count_pass(dataset)
        if not self._refer(key, message):
            graph, stays_true = shuffles.snapshot(dataset, element, passes)
            self.write_sequence(graph, element, message)
            if stays_true:
                self._offer(key, len(graph), message, dataset)

    def _refer(self, key: Hashable, message: Value) -> bool:
        entry = self._used.get(key) or self._cache_index.use(key)
        if entry:
            self._used[key], message.kept = entry, entry.number
        return entry is not None

    def _offer(self, key: Hashable, size: int, message: Value, owner: Any = None) -> None:
        if entry := self._cache_index.add(key, size, owner):
            self._used[key], message.keep_as = entry, entry.number


class ValueCache:
    """The values that a worker keeps for one driver."""

    def __init__(self) -> None:
        self._values: dict[int, tuple[Any, Type, int]] = {}
        # Twice as much, because a request may overtake the Forget that made its room.
        self._free_bytes = 2 * MAX_CACHE_BYTES
        self._lock = threading.Lock()

    def get(self, number: int) -> tuple[Any, Type]:
        found = self._values.get(number)
        if found is None:
            raise RetryableError("The worker no longer has a cached computation or dataset.")
        return found[:2]

    def put(self, number: int, value: Any, type_spec: Type, size: int) -> None:
        with self._lock:
            self._remove(number)
            self._values[number] = value, type_spec, size + _ENTRY_BYTES
            self._free_bytes -= size + _ENTRY_BYTES
            while self._free_bytes < 0:
                self._remove(next(iter(self._values)))

    def forget(self, numbers: Sequence[int]) -> None:
        with self._lock:
            for number in numbers:
                self._remove(number)

    def _remove(self, number: int) -> None:
        if number in self._values:
            self._free_bytes += self._values.pop(number)[2]


class CachingReader(CompactReader):
    def __init__(
        self, blocks: Sequence[Block], limit: Limit, cache: ValueCache, trust: Trust
    ) -> None:
        super().__init__(blocks, limit, trust)
        self._cache = cache

    def _read(self, kind: str | None, proto: Value) -> tuple[Any, Type]:
        if kind == "kept":
            kept = self._cache.get(proto.kept)
            if isinstance(kept[0], ir.Node):
                renew(kept[0])
            return kept
        before = self._size
        value, type_spec = super()._read(kind, proto)
        if proto.keep_as and kind in ("computation", "sequence"):
            size = self._size - before + proto.computation.ByteSize()
            self._cache.put(proto.keep_as, value, type_spec, size)
        return value, type_spec
