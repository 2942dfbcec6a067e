"""The settings of a model and its optimizers, at the time when an algorithm was made of them."""

import collections
import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import keras

from fedlab.graphs import tf
from fedlab.language import source

_Schedule = keras.optimizers.schedules.LearningRateSchedule
_PARTS = (
    keras.Layer,
    keras.Variable,
    keras.Optimizer,
    keras.Loss,
    keras.Metric,
    keras.Regularizer,
    keras.constraints.Constraint,
    _Schedule,
)
# Keras keeps these settings behind properties. Other settings are public attributes.
_PRIVATE = (
    *("_trainable", "_dtype_policy", "_layers", "_constraint", "_regularizer", "_learning_rate"),
    *("_exclude_from_weight_decay", "_exclude_from_weight_decay_pattern", "_inner_optimizers"),
)
# `compile` and `fit` set these, and no algorithm reads them.
_UNUSED = {
    *("built", "compiled", "optimizer", "loss", "history", "stop_training", "steps_per_execution"),
    *("train_function", "test_function", "predict_function", "stop_evaluating", "stop_predicting"),
}
_PLAIN = (bool, int, float, str, type(None))


class Snapshot:
    """`roots` are Keras objects, by their names in messages. They were passed to `maker`."""

    def __init__(self, roots: Mapping[str, Any], maker: str) -> None:
        self._maker = maker
        self._saved: dict[int, tuple[str, Any, dict[str, Any], dict[str, Any]]] = {}
        pending = collections.deque(roots.items())
        while pending:
            title, part = pending.popleft()
            if isinstance(part, list | tuple):
                pending.extend((title, item) for item in part)
            elif isinstance(part, _PARTS) and id(part) not in self._saved:
                settings = _settings(part)
                attributes = {name: _copy(value) for name, value in vars(part).items()}
                self._saved[id(part)] = _title(title, part), part, settings, attributes
                for name, value in settings.items():
                    pending.append((f"the {name} of {_title(title, part)}", value))

    def _changes(self) -> Iterator[tuple[str, dict[str, Any], str, Any]]:
        for title, part, before, _ in self._saved.values():
            now = _settings(part)
            for name, value in list(before.items()):
                if not _is_same(value, now.get(name)):
                    yield title, before, name, now.get(name)

    def ignore_changes_so_far(self) -> None:
        """What a layer sets while it runs, such as a count of its calls, is no setting."""
        for _, before, name, _ in self._changes():
            del before[name]

    def warn_of_changes(self) -> None:
        changes = [
            f"`{name}` of {title}{_from_to(before[name], now)}"
            for title, before, name, now in self._changes()
        ]
        if changes:
            more = f"; and {len(changes) - 3} more" if len(changes) > 3 else ""
            source.warn(
                f"These changes have no effect, because they were made after {self._maker} was "
                f"called: {'; '.join(changes[:3])}{more}. To use them, call {self._maker} again."
            )

    @contextlib.contextmanager
    def restored(self) -> Iterator[None]:
        """For a graph that is staged later, and must be of the same model as the earlier ones."""
        saved = self._saved.values() if any(self._changes()) else ()
        latest = [(vars(part), dict(vars(part)), before) for _, part, _, before in saved]
        try:
            for attributes, _, before in latest:
                attributes.update(before)
            yield
        finally:
            for attributes, now, _ in latest:
                attributes.clear()
                attributes.update(now)


def _settings(part: Any) -> dict[str, Any]:
    attributes = vars(part)
    public = [name for name in attributes if name[0] != "_" and name not in _UNUSED]
    settings = {name.lstrip("_"): attributes.get(name) for name in (*_PRIVATE, *public)}
    if isinstance(part, keras.Layer):
        settings["weights"] = [*part._trainable_variables, *part._non_trainable_variables]
    elif isinstance(part, keras.Optimizer):
        settings = {k: v for k, v in settings.items() if not _holds_variables(v)}  # Its state.
        if not isinstance(rate := part._learning_rate, _Schedule):
            settings["learning_rate"] = float(rate() if callable(rate) else rate.numpy())
    # A layer may keep a tensor of its latest call.
    return {
        name: _frozen(value)
        for name, value in settings.items()
        if isinstance(value, keras.Variable) or not tf.is_tensor(value)
    }


def _copy(value: Any) -> Any:
    if isinstance(value, list):
        return list(value)
    return dict(value) if isinstance(value, dict) else value


def _frozen(value: Any) -> Any:
    if isinstance(value, dict):
        value = list(map(list, value.items()))
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


def _holds_variables(value: Any) -> bool:
    items = value if isinstance(value, list) else [value]
    return any(isinstance(item, keras.Variable) for item in items)


def _title(found_as: str, part: Any) -> str:
    if isinstance(part, keras.Variable):
        return f"the weight {part.path!r}"
    is_layer = isinstance(part, keras.Layer) and found_as != "the model"
    return f"the layer {part.name!r}" if is_layer else found_as


def _is_same(before: Any, now: Any) -> bool:
    if isinstance(before, tuple) and isinstance(now, tuple):
        return len(before) == len(now) and all(map(_is_same, before, now))
    return before is now or (
        isinstance(before, _PLAIN) and isinstance(now, _PLAIN) and before == now
    )


def _from_to(*values: Any) -> str:
    if not all(isinstance(value, _PLAIN) for value in values):
        return ""
    return " from {} to {}".format(*(f"{v:g}" if isinstance(v, float) else repr(v) for v in values))
