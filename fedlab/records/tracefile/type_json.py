"""Types as JSON. Of a struct's Python class only its kind is kept, so reading imports nothing."""

import collections
import math
from collections.abc import Mapping

from fedlab.language import structure, types
from fedlab.language.placements import Placement
from fedlab.language.type_system import containers, dtypes, nesting
from fedlab.language.types import Type
from fedlab.records.captured.packing import Json

_CONTAINERS = {kind.__name__: kind for kind in (collections.OrderedDict, dict, list, tuple)}


def write_type(spec: Type) -> Json:
    match spec:
        case types.TensorType():
            shape = None if spec.shape is None else list(spec.shape)
            return {"tensor": dtypes.name_of(spec.dtype), "shape": shape}
        case types.StructType():
            elements = [[name, write_type(part)] for name, part in structure.to_elements(spec)]
            return {"struct": elements, "container": _kind_of(spec.python_container)}
        case types.SequenceType():
            return {"sequence": write_type(spec.element)}
        case types.FunctionType():
            parameter = None if spec.parameter is None else write_type(spec.parameter)
            return {"parameter": parameter, "result": write_type(spec.result)}
    assert isinstance(spec, types.FederatedType)
    member = write_type(spec.member)
    return {"member": member, "placement": spec.placement.uri, "all_equal": spec.all_equal}


def _kind_of(container: type | None) -> str | None:
    if container is None or container is structure.Struct or containers.composite_fields(container):
        return None
    if containers.is_named_tuple(container) or not issubclass(container, Mapping | list | tuple):
        return "dict"
    return next((name for name, kind in _CONTAINERS.items() if issubclass(container, kind)), "dict")


@nesting.limited(nesting.check_type_depth)
def read_type(found: Json) -> Type:
    match found:
        case {"tensor": str(dtype), "shape": None | list() as shape}:
            tensor = types.TensorType(dtype, shape)
            if math.prod(size or 1 for size in tensor.shape or ()) < 2**63:
                return tensor
        case {"struct": list(elements), "container": None | str() as kind}:
            if kind is None or kind in _CONTAINERS:
                parts = [(name, read_type(part)) for name, part in elements]
                return types.struct_type(parts, _CONTAINERS.get(kind or ""))
        case {"sequence": element}:
            return types.SequenceType(read_type(element))
        case {"parameter": parameter, "result": result}:
            taken = None if parameter is None else read_type(parameter)
            return types.FunctionType(taken, read_type(result))
        case {"member": member, "placement": str(uri), "all_equal": bool(all_equal)}:
            return types.FederatedType(read_type(member), Placement(uri), all_equal)
    raise ValueError("a type has an unknown format")
