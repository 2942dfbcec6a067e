"""Values for only some of the clients: those that did not drop out, or those of a chunk."""

from collections.abc import Sequence
from typing import Any

from fedlab.kernel.ingestable import Ingestable
from fedlab.language import structure, types
from fedlab.language.placements import CLIENTS
from fedlab.language.types import FederatedType, StructType, Type


def only(value: Any, type_spec: Type, kept: Sequence[int]) -> Any:
    """A value in the runtime's form, for the clients at these positions."""
    if CLIENTS not in types.placements_in(type_spec):
        return value
    if isinstance(value, Ingestable):
        return value._only(kept)
    if isinstance(type_spec, StructType):
        pairs = zip(value, type_spec, strict=True)
        return structure.with_values(value, [only(*pair, kept) for pair in pairs])
    is_shared = not isinstance(type_spec, FederatedType) or type_spec.all_equal
    return value if is_shared else [value[position] for position in kept]
