"""Hypothesis strategies for types, and for values that have them."""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import fedlab as fl

_DTYPES = [np.bool_, np.int8, np.uint64, np.int32, np.float16, np.float32, np.complex64, np.str_]

tensor_types = st.builds(
    fl.TensorType,
    st.sampled_from(_DTYPES),
    st.none() | st.lists(st.none() | st.integers(0, 3), max_size=2),
)


def structs_of(elements):
    named = st.dictionaries(st.text(min_size=1, max_size=3), elements, max_size=3)
    return (st.lists(elements, max_size=3) | named).map(fl.to_type)


member_types = st.recursive(tensor_types, structs_of, max_leaves=5)
placed_types = st.builds(fl.type_at_clients, member_types, st.booleans()) | st.builds(
    fl.type_at_server, member_types
)
data_types = st.recursive(member_types | placed_types, structs_of, max_leaves=3)


@st.composite
def values_of(draw, type_spec):
    if isinstance(type_spec, fl.StructType):
        return [draw(values_of(element)) for element in type_spec]
    if isinstance(type_spec, fl.FederatedType):
        member = values_of(type_spec.member)
        return draw(member if type_spec.all_equal else st.lists(member, max_size=3))
    sizes = [2] if type_spec.shape is None else type_spec.shape
    shape = tuple(draw(st.integers(0, 2)) if size is None else size for size in sizes)
    if type_spec.dtype.kind == "U":
        return draw(arrays.arrays(object, shape, elements=st.binary(max_size=3)))
    return draw(arrays.arrays(type_spec.dtype, shape))
