"""The pieces from which a trace file's schema is made. Each writes JSON, and reads it with care.

Reading what is malformed raises a `ValueError`, `TypeError` or `LookupError`.
"""

import dataclasses
import json
import reprlib
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from fedlab.records.packing import Json, Packer, Unpacker
from fedlab.records.tracefile.labels import LabelWriter


class Writer:
    """What is gathered while one file is written."""

    def __init__(self, labels: LabelWriter) -> None:
        self.labels = labels
        self.packer = Packer()
        self.pools: dict[str, list[Json]] = {}
        self.indices: dict[tuple[str, int | str], int] = {}
        self.kept_alive: list[object] = []  # So that no id in `indices` is used again.


class Reader:
    def __init__(self, pools: Mapping[str, Json], block: bytes) -> None:
        self.unpacker = Unpacker(block)
        self.pools = pools
        self.entries: dict[tuple[str, int], Any] = {}


@dataclasses.dataclass(frozen=True, slots=True)
class Codec:
    write: Callable[[Any, Writer], Json]
    read: Callable[[Json, Reader], Any]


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

    return Codec(lambda value, _: kind(value), read)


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
        index = writer.indices.get((name, id(value)))
        if index is None:
            pool, entry = writer.pools.setdefault(name, []), codec.write(value, writer)
            index = len(pool)
            if merge_equal:  # By their JSON, since Python takes 1, 1.0 and True for the same.
                index = writer.indices.setdefault((name, json.dumps(entry)), index)
            if index == len(pool):
                pool.append(entry)
            writer.indices[name, id(value)] = index
            writer.kept_alive.append(value)
        return index

    def read(found: Json, reader: Reader) -> Any:
        key = name, checked(found, int)
        if key not in reader.entries:
            pool = checked(reader.pools[name], list)
            if not 0 <= found < len(pool):
                raise unexpected(f"an index into the {len(pool):,} {name}", found)
            reader.entries[key] = codec.read(pool[found], reader)
        return reader.entries[key]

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
