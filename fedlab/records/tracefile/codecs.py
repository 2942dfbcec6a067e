"""The pieces from which a trace file's schema is made. Each writes JSON, and reads it with care.

Reading what is malformed raises a `ValueError`, `TypeError` or `LookupError`.
"""

import collections
import dataclasses
import json
import operator
import reprlib
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from typing import Any

from fedlab.records.captured.packing import Json, Packer, Unpacker
from fedlab.records.tracefile.labels import LabelWriter

OF_ONE_CALL = "series"
"""The one pool that each call has for itself. The calls of a file share the others."""

_MOST_KEPT_ALIVE = 64
_MOST_REMEMBERED = 10_000


@dataclasses.dataclass
class Pool:
    new: list[Json] = dataclasses.field(default_factory=list)
    """The entries that are not in the file yet."""
    count: int = 0
    by_id: dict[int, tuple[int, object]] = dataclasses.field(default_factory=dict)
    """Each index with its value, so that no id is used again."""
    by_text: dict[str, int] = dataclasses.field(default_factory=dict)


class Writer:
    """What is gathered while one file is written."""

    def __init__(self, labels: LabelWriter) -> None:
        self.labels = labels
        self.packer = Packer()
        self.pools: dict[str, Pool] = collections.defaultdict(Pool)

    def begin_call(self, rosters: Iterable[Sequence[Hashable]]) -> None:
        """A recording may run for days, so it forgets entries, and then writes them once more."""
        self.labels.meet(rosters)
        self.pools.pop(OF_ONE_CALL, None)
        for pool in self.pools.values():
            if len(pool.by_id) > _MOST_KEPT_ALIVE:
                pool.by_id.clear()
            if len(pool.by_text) > _MOST_REMEMBERED:
                pool.by_text.clear()


class Pools:
    """The pools of a file, each with the entries that have been read already."""

    def __init__(self, found: Json) -> None:
        self.by_name: dict[str, tuple[list[Json], dict[int, Any]]] = {}
        self.extend(found)

    def extend(self, found: Json) -> None:
        for name, entries in checked(found, dict).items():
            self.by_name.setdefault(name, ([], {}))[0].extend(checked(entries, list))

    def with_own(self, found: Json) -> "Pools":
        pools = Pools(found)
        pools.by_name = self.by_name | pools.by_name
        return pools


@dataclasses.dataclass(frozen=True, slots=True)
class Reader:
    pools: Pools
    unpacker: Unpacker = dataclasses.field(default_factory=Unpacker)


@dataclasses.dataclass(frozen=True, slots=True)
class Codec:
    write: Callable[[Any, Writer], Json]
    read: Callable[[Json, Reader], Any]
    is_number: bool = False
    """Whether a plain number is written as it is."""


def unexpected(wanted: str, found: Json) -> ValueError:
    return ValueError(f"expected {wanted}, got {reprlib.repr(found)}")


def checked(found: Json, kind: type) -> Any:
    if type(found) is not kind:
        raise unexpected(f"a value of type {kind.__name__}", found)
    return found


def plain(kind: type) -> Codec:
    return Codec(lambda value, _: kind(value), lambda found, _: checked(found, kind))


def number(kind: type, least: float, most: float) -> Codec:
    def read(found: Json, _: Reader) -> Any:
        if type(found) not in (int, kind) or not least <= found <= most:
            raise unexpected(f"a number from {least:g} to {most:g}", found)
        return kind(found)

    return Codec(lambda value, _: kind(value), read, is_number=True)


def one_of(choices: Collection[str | None]) -> Codec:
    def read(found: Json, _: Reader) -> Any:
        if found not in choices:
            raise unexpected(f"one of {', '.join(map(json.dumps, choices))}", found)
        return found

    return Codec(lambda value, _: value, read)


def optional(codec: Codec) -> Codec:
    return Codec(
        lambda value, writer: None if value is None else codec.write(value, writer),
        lambda found, reader: None if found is None else codec.read(found, reader),
        codec.is_number,
    )


def many(codec: Codec, collect: Callable[[Iterable[Any]], Any] = list) -> Codec:
    return Codec(
        lambda items, writer: [codec.write(item, writer) for item in items],
        lambda found, reader: collect(codec.read(item, reader) for item in checked(found, list)),
    )


def pairs(key: Codec, value: Codec, collect: Callable[[Any], Any] = dict) -> Codec:
    """A mapping as a list of pairs, since JSON's keys can only be strings."""

    def write(items: Mapping[Any, Any], writer: Writer) -> Json:
        return [[key.write(k, writer), value.write(v, writer)] for k, v in list(items.items())]

    def read(found: Json, reader: Reader) -> Any:
        items = checked(found, list)
        return collect({key.read(k, reader): value.read(v, reader) for k, v in items})

    return Codec(write, read)


def pooled(name: str, codec: Codec, merge_equal: bool = True) -> Codec:
    """An index into a list in which the file has each such value once."""

    def write(value: Any, writer: Writer) -> int:
        pool = writer.pools[name]
        if known := pool.by_id.get(id(value)):
            return known[0]
        entry, index = codec.write(value, writer), pool.count
        if merge_equal:  # By their JSON, since Python takes 1, 1.0 and True for the same.
            index = pool.by_text.setdefault(repr(entry), index)
        if index == pool.count:
            pool.new.append(entry)
            pool.count += 1
        pool.by_id[id(value)] = index, value
        return index

    def read(found: Json, reader: Reader) -> Any:
        entries, known = reader.pools.by_name[name]
        if checked(found, int) not in known:
            if not 0 <= found < len(entries):
                raise unexpected(f"an index into the {len(entries):,} {name}", found)
            known[found] = codec.read(entries[found], reader)
        return known[found]

    return Codec(write, read)


KEYS = {"step_values": "values"}  # Where a file's key is not the name of the field.


def record(kind: type, fields: Mapping[str, Codec]) -> Codec:
    """A dataclass as an object. An absent field takes its default; an unknown one is skipped."""
    table = [(name, KEYS.get(name, name), codec) for name, codec in fields.items()]

    def write(value: Any, writer: Writer) -> Json:
        return {key: codec.write(getattr(value, name), writer) for name, key, codec in table}

    def read(found: Json, reader: Reader) -> Any:
        checked(found, dict)
        given = {}
        for name, key, codec in table:
            if key in found:
                try:
                    given[name] = codec.read(found[key], reader)
                except (ValueError, TypeError) as error:
                    raise ValueError(f"{key}: {error}") from None
        return kind(**given)

    return Codec(write, read)


def columns(kind: type, fields: Mapping[str, Codec]) -> Codec:
    """Many dataclasses, as an object with a list for each field. That is quicker to write."""

    def write_column(values: list[Any], codec: Codec, writer: Writer) -> Json:
        if codec.is_number and set(map(type, values)) <= {int, float, type(None)}:
            return values
        ids = list(map(id, values))
        distinct = dict(zip(ids, values, strict=True))
        return list(map({k: codec.write(v, writer) for k, v in distinct.items()}.get, ids))

    def write(items: Sequence[Any], writer: Writer) -> Json:
        items = list(items)
        return {
            name: write_column(list(map(operator.attrgetter(name), items)), codec, writer)
            for name, codec in fields.items()
        }

    def read(found: Json, reader: Reader) -> Any:
        given = {
            name: [codec.read(item, reader) for item in checked(found[name], list)]
            for name, codec in fields.items()
            if name in checked(found, dict)
        }
        rows = zip(*given.values(), strict=True)
        return [kind(**dict(zip(given, row, strict=True))) for row in rows]

    return Codec(write, read)
