"""`Struct`, the ordered and partly named tuple, with its helpers."""

from fedlab.language.containers import from_container
from fedlab.language.structure import (
    Struct,
    flatten,
    map_structure,
    name_list,
    pack_sequence_as,
    to_elements,
)

__all__ = [
    "Struct",
    "flatten",
    "from_container",
    "map_structure",
    "name_list",
    "pack_sequence_as",
    "to_elements",
]
