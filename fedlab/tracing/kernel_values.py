"""How a snapshot reads the values of the kernel's executors."""

import functools
from collections.abc import Sequence
from typing import Any

from fedlab.kernel.children import Child, OneByOne, Share
from fedlab.kernel.federating_value import AtClients, FederatingValue, Given, placed_type
from fedlab.kernel.leaf import LeafValue
from fedlab.kernel.resolving import Closure, ResolvedValue
from fedlab.kernel.strategy import FederatingStrategy, concurrently
from fedlab.language import structure
from fedlab.language.programs import closures
from fedlab.language.structure import Struct
from fedlab.language.types import Type
from fedlab.records.captured.series import DROPPED, FAILED, Absent
from fedlab.tracing import snapshot
from fedlab.tracing.snapshot import Quota

_ALL = Quota(0, (0,))  # Asks for the values themselves, and not for what was captured of them.


@snapshot.contents.register
async def _of_leaf(value: LeafValue, quota: Quota) -> list[Any]:
    return snapshot.entries_of(value.internal_representation, value.type_signature)


@snapshot.contents.register
async def _of_resolved(value: ResolvedValue, quota: Quota) -> list[Any]:
    held = value.internal_representation
    if isinstance(held, Struct):
        return [entry for item in held for entry in await snapshot.read(item, quota)]
    if not isinstance(held, Closure):
        return await snapshot.read(held, quota)
    try:
        captured = {}
        for name, outer in held.captured.items():
            kind, entries = outer.type_signature, await snapshot.contents(outer, _ALL)
            captured[name] = structure.pack_sequence_as(kind, entries), kind
        return [closures.closed(held.function, captured)]
    except TypeError:  # It uses a placed value, so only its name can be told.
        return [Absent("function", held.name)]


@snapshot.contents.register
async def _of_federating(value: FederatingValue, quota: Quota) -> list[Any]:
    held = value.internal_representation
    if isinstance(held, AtClients):
        if held.same is None and held.source is None:
            return await _of_shares(value.strategy, held.shares, placed_type(value).member, quota)
        held = held.same or held.source
    if isinstance(held, Given):  # An aggregation that waits for more clients has given nothing.
        return snapshot.entries_of(
            DROPPED if held.value is None else held.value, value.type_signature
        )
    if isinstance(held, Struct):
        return [e for item in structure.flatten(held) for e in await snapshot.read(item, quota)]
    return await snapshot.read(held.value, quota)


async def _of_shares(
    strategy: FederatingStrategy, shares: Sequence[Share], member: Type, quota: Quota
) -> list[Any]:
    reads = [
        functools.partial(
            _of_share, child, share, member, quota.share(child.clients, strategy.num_clients)
        )
        for child, share in zip(strategy.children, shares, strict=True)
    ]
    # Only a worker makes anyone wait, and starting a task costs more than a local read.
    is_far = len(reads) > 1 and strategy.has_groups
    entries = await concurrently(reads) if is_far else [await read() for read in reads]
    sizes = (len(child.clients) for child in strategy.children)
    return snapshot.by_component(list(zip(sizes, entries, strict=True)), member)


async def _of_share(child: Child, share: Share | None, member: Type, quota: Quota) -> list[Any]:
    """Where clients failed, a share has None."""

    async def read_one(value: Any) -> list[Any]:
        if value is None:
            return snapshot.entries_of(FAILED, member)
        return await snapshot.read(value, quota)

    if not isinstance(child, OneByOne):
        return await read_one(share)
    turns = zip(child.turns, share or [None] * len(child.turns), strict=True)
    return snapshot.by_component(
        [(len(turn.serves), await read_one(v)) for turn, v in turns], member
    )
