"""From the runtime's values to the results that the user gets."""

from typing import Any

from fedlab.frontend.computation import Computation
from fedlab.frontend.roster import Roster
from fedlab.graphs import has_tensorflow
from fedlab.graphs.data import datasets, values
from fedlab.graphs.data.batches import Batches
from fedlab.language import types
from fedlab.language.types import FederatedType, FunctionType, SequenceType, Type


def to_python(value: Any, type_spec: Type, roster: Roster) -> Any:
    """NumPy arrays and datasets, in the user's containers and under the user's labels."""

    def component(item: Any, item_type: Type) -> Any:
        if isinstance(item_type, SequenceType):
            return (datasets.for_user if has_tensorflow() else Batches)(item, item_type.element)
        if isinstance(item_type, FunctionType):
            return Computation(item)
        if not isinstance(item_type, FederatedType):
            return values.to_numpy(item)
        if item_type.all_equal:
            return types.to_containers(item, item_type.member, component)
        # A value that all clients share may stand where each was declared to have its own.
        members = item if isinstance(item, list) else [item] * len(roster.labels)
        converted = [types.to_containers(member, item_type.member, component) for member in members]
        if isinstance(roster.labels, range):
            return converted
        by_label = dict(zip(roster.labels, converted, strict=True))
        if isinstance(roster.invited, range):
            return [by_label.get(position) for position in roster.invited]
        return by_label

    return types.to_containers(value, type_spec, component)
