"""The model's own names for the tensors of a list, so that `update[0]` is `update.dense/kernel`."""

import dataclasses
import math
from collections.abc import Iterator, Sequence

from fedlab.language import structure
from fedlab.language.types import FederatedType, StructType, TensorType, Type
from fedlab.records.captured.values import Captured, Field, child_path, components_of
from fedlab.records.model import Run, Step
from fedlab.records.summaries.training import Layer

_OF_A_MODEL = ("", "weights", "update", "value")


@dataclasses.dataclass(frozen=True)
class Named:
    """What stands for one of the model's tensors, in the struct at `parent`."""

    parent: str
    layer: str
    path: str
    """As the type spells it."""
    piece: str = ""
    """Such as `.codes`, if the layer is encoded in several tensors and this is one of them."""

    @property
    def name(self) -> str:
        return self.layer + self.piece

    @property
    def shown(self) -> str:
        return child_path(self.parent, self.name, 0)

    def is_called(self, wanted: str, exactly: bool) -> bool:
        """A Keras path starts with the models around the layer, which may be left out."""
        parts = self.name.split("/")
        names = ["/".join(parts[start:]) for start in range(1 if exactly else len(parts))]
        return any(wanted in (name, child_path(self.parent, name, 0)) for name in names)


def named_in(run: Run, step: Step, spec: Type) -> list[Named]:
    """Of a value of this step. A list is the model's if it has the sizes of the layers."""
    summary = run.summary
    if summary is None:
        return []
    trainable = [layer for layer in summary.layers if layer.is_trainable]
    known = {layer.name for layer in (*summary.weights, *summary.layers)}
    # With BatchNormalization the weights and an update may differ only in their order.
    is_sent_down = not any(
        other.kind == "map" and other.result_placement == "clients" and other.id <= step.id
        for other in run.final_steps
    )

    def walk(spec: Type, path: str, key: str) -> Iterator[Named]:
        struct = spec.member if isinstance(spec, FederatedType) else spec
        if not isinstance(struct, StructType):
            return
        orders = [summary.layers, trainable]
        orders.insert(0 if key == "weights" or (is_sent_down and not key) else 2, summary.weights)
        layers = next((order for order in orders if _fits(struct, order, key)), None)
        if key == "update" and _is_encoded(struct, summary.layers):
            layers = summary.layers
        for index, (name, part) in enumerate(structure.to_elements(struct)):
            own = child_path(path, name, index)
            if layers or (name in known and isinstance(part, TensorType)):
                layer = layers[index].name if layers else str(name)
                yield Named(path, layer, own)
                for inner, _, _ in components_of(part, own) if isinstance(part, StructType) else ():
                    yield Named(path, layer, inner, inner.removeprefix(own))
            else:
                yield from walk(part, own, name or "")

    return list(walk(spec, "", step.name if step.kind == "argument" else ""))


def _fits(struct: StructType, layers: Sequence[Layer], key: str) -> bool:
    if len(struct) != len(layers) or any(structure.names(struct)):
        return False
    shapes = [part.shape if isinstance(part, TensorType) else None for part in struct]
    sizes = [None if shape is None or None in shape else math.prod(shape) for shape in shapes]  # type: ignore[arg-type]
    # A metric's totals and an optimizer's counters are lists of scalars too.
    return sizes == [layer.size for layer in layers] and (any(shapes) or key in _OF_A_MODEL)


def _is_encoded(struct: StructType, layers: Sequence[Layer]) -> bool:
    """Whether it has a like struct for each layer, such as the codes and their scale."""
    kinds = {tuple(structure.names(p)) if isinstance(p, StructType) else () for p in struct}
    is_list = len(struct) == len(layers) and not any(structure.names(struct))
    return is_list and len(kinds) == 1 and any(*kinds)


def fields(run: Run, step: Step, value: Captured) -> list[Field]:
    """`value.fields()`, with the paths that a user is shown."""
    shown = {named.path: named.shown for named in named_in(run, step, value.type)}
    return [
        dataclasses.replace(field, path=shown[field.path]) if field.path in shown else field
        for field in value.fields()
    ]


def called(known: Sequence[Named], wanted: str, subject: str) -> Named | None:
    for exactly in (True, False):
        found = [named for named in known if named.is_called(wanted, exactly)]
        if len(found) > 1:
            choices = ", ".join(repr(named.shown) for named in found[:8])
            raise ValueError(f"{subject} has several fields {wanted!r}. Choose one: {choices}.")
        if found:
            return found[0]
    return None
