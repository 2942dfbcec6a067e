"""A model's outputs, and which part of the labels, losses and metrics belongs to each."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras

from fedlab.language.errors import count_of


class Outputs:
    """Reads lists and dicts as `Model.compile` does. `predicted` is what the model returned."""

    def __init__(self, model: Any, predicted: Any) -> None:
        paths = list(_by_path(predicted))
        declared = list(getattr(model, "output_names", None) or ())
        if isinstance(predicted, Mapping):
            self.names = paths
        elif len(set(declared)) == len(paths):
            self.names = declared
        else:
            self.names = [f"output_{number}" for number in range(1, len(paths) + 1)]

    def __len__(self) -> int:
        return len(self.names)

    def split(self, subject: str, given: Any) -> list[Any]:
        """A value for each output, or None where a dict has none. A single value serves all."""
        if not keras.tree.is_nested(given):
            return [given] * len(self)
        parts = _by_path(given)
        return self._match(subject, parts if isinstance(given, Mapping) else list(parts.values()))

    def labels(self, y: Any, losses: Sequence[Any]) -> list[Any]:
        """Likewise, but `y` may leave out the outputs that have no loss."""
        parts = keras.tree.flatten(y)
        scored = [at for at, loss in enumerate(losses) if loss is not None]
        if len(parts) == len(scored) and (len(self) == 1 or not isinstance(y, Mapping)):
            by_output = dict(zip(scored, parts, strict=True))
            return [by_output.get(at) for at in range(len(self))]
        return self.split("y", y if keras.tree.is_nested(y) else [y])

    def metrics(self, given: Any) -> list[list[Any]]:
        if isinstance(given, str) or not isinstance(given, Sequence | Mapping):
            raise TypeError(f"`metrics` must be a list, such as ['accuracy']; got {given!r}.")
        if not given or (len(self) == 1 and not isinstance(given, Mapping)):
            each = [given] * len(self)
        else:
            each = self._match("`metrics`", given)
        return [[one for one in keras.tree.flatten(some) if one is not None] for some in each]

    def _match(self, subject: str, given: Any) -> list[Any]:
        if not isinstance(given, Mapping):
            if len(given) != len(self):
                raise ValueError(
                    f"The model has {count_of(len(self), 'output')}, {self.names}, but {subject} "
                    f"has {count_of(len(given), 'part')}. Give one part for each output, in a "
                    "list, a tuple or a dict by name."
                )
            return list(given)
        if unknown := [key for key in given if key not in self.names]:
            raise ValueError(
                f"{subject} has the key {unknown[0]!r}, but the model's outputs are named "
                f"{self.names}."
            )
        return [given.get(name) for name in self.names]


def _by_path(nested: Any) -> dict[str, Any]:
    return {
        "/".join(map(str, path)): component
        for path, component in keras.tree.flatten_with_path(nested)
    }
