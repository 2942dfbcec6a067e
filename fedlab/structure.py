"""`Struct`, the ordered and partly named tuple, with its helpers."""

from fedlab.language.structure import (
    Struct,
    flatten,
    map_structure,
    name_list,
    pack_sequence_as,
    to_elements,
)
from fedlab.language.type_system.containers import from_container
from fedlab.language.type_system.struct_tools import (
    has_field,
    is_same_structure,
    iter_elements,
    name_list_with_nones,
    name_to_index_map,
    to_odict,
    to_odict_or_tuple,
    update_struct,
)

__all__ = [
    "Struct",
    "flatten",
    "from_container",
    "has_field",
    "is_same_structure",
    "iter_elements",
    "map_structure",
    "name_list",
    "name_list_with_nones",
    "name_to_index_map",
    "pack_sequence_as",
    "to_elements",
    "to_odict",
    "to_odict_or_tuple",
    "update_struct",
]
