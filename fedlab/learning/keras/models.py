"""A Keras model as a function of a list of weights, which is what can travel."""

import random
from collections.abc import Callable, Hashable, Mapping
from typing import Any, TypeAlias

import keras

import fedlab as fl
from fedlab.graphs import tf
from fedlab.language import source
from fedlab.learning import clients
from fedlab.learning.keras import labels
from fedlab.learning.keras.batches import Batches
from fedlab.learning.keras.scoring import Scoring

Model: TypeAlias = keras.Layer | Callable[[], keras.Layer]

# Not `get_config`, which warns of lambdas, fails for some layers, and changes with Keras.
_SETTINGS = ("activation", "rate", "momentum", "strides", "padding", "pool_size", "trainable")


class Task:
    """A model, its data and its loss. The model's own variables are never changed.

    `weights` are in the order of `model.get_weights()`. `trainable` has the positions of those that
    follow gradients, and `statistics` of those that a forward pass moves, as BatchNorm's. `others`
    are all variables that the model or the loss uses and does not train, and `moved` has the
    positions in `others` of those that a training step changes.
    """

    def __init__(
        self,
        model: Model,
        data: Any,
        loss: Any,
        loss_weights: Any,
        metrics: Any,
        batch_size: int | None,
    ) -> None:
        _check_backend()
        data = clients.by_label("data", data)
        self.classes = labels.classes_in(data)
        labels.warn_of_class_numbers({"data": self.classes})
        self.batches = Batches("data", data, batch_size)
        self._make = None if isinstance(model, keras.Layer) else model
        self.model: Any = self._made(seed=0) if callable(self._make) else model
        if not isinstance(self.model, keras.Layer):
            raise TypeError(
                "`model` must be a Keras 3 model, or a function that returns one; got "
                f"{self.model!r}."
            )
        predicted = predict(self.model, self.batches)
        _warn_of_unused_settings(self.model, loss_weights)
        self.scoring = Scoring(self.model, loss, loss_weights, metrics, self.batches, predicted)
        self.needs_loss_scale = self.model.dtype_policy.name == "mixed_float16"

        self.weights = list(self.model.weights)
        self.position = {id(weight): at for at, weight in enumerate(self.weights)}
        self.trainable_variables = list(self.model.trainable_variables)
        self.trainable = [self.position[id(v)] for v in self.trainable_variables]
        self.others, self.moved = self._try_a_step()
        moved = [self.others[at] for at in self.moved]
        self.statistics = [
            self.position[id(v)] for v in moved if id(v) in self.position and "float" in v.dtype
        ]
        self._watched = self.weights + [
            v for v in self.others if id(v) not in self.position and not is_seed(v)
        ]
        self.first_values = {id(variable): variable.numpy() for variable in self._watched}
        self.weights_type = fl.types.type_from_tensors(self.initial_weights(seed=0))

    def initial_weights(self, seed: int) -> list[Any]:
        if self._make is None or seed == 0:
            return [self.first_values[id(weight)].copy() for weight in self.weights]
        return self._made(seed).get_weights()

    def check_types(self, name: str, misfit: Mapping[Hashable, Any], batches: Batches) -> None:
        """Raises for the client that `batches.first_misfit` found, if it found one."""
        if misfit:
            self.try_data(name, misfit, self.batches.of_other(name, misfit))  # A better cause?
            raise batches.mismatch(name, misfit)

    def try_data(self, name: str, data: Mapping[Hashable, Any], other: Batches) -> None:
        """Scores the first batch of data that has another type than the task's."""
        _ = other.first  # An error in reading it is no mismatch.
        try:
            predicted = predict(self.model, other)
        except (ValueError, tf.errors.InvalidArgumentError):
            raise self.batches.mismatch(name, data) from None
        self.scoring.check(other, predicted)

    def keras_objects(self) -> dict[str, Any]:
        """What the user may change later, by the name that a message gives it."""
        metrics = {f"the metric {name!r}": one for name, one in self.scoring.metrics.items()}
        return {"the model": self.model, "the loss": self.scoring.losses} | metrics

    def changed_weights(self) -> list[Any]:
        """The variables that the user has changed since. No run would use their new values."""
        first = self.first_values
        return [v for v in self._watched if v.numpy().tobytes() != first[id(v)].tobytes()]

    def _made(self, seed: int) -> Any:
        before = random.getstate()
        random.seed(int(seed))  # Keras draws its initializers' seeds from Python's generator.
        try:
            model = self._make()  # type: ignore[misc]
            if isinstance(model, keras.Layer):
                predict(model, self.batches)
            return model
        finally:
            random.setstate(before)

    def _try_a_step(self) -> tuple[list[Any], list[int]]:
        """Finds `others` and `moved`. A loss may read a second model, as in distillation."""
        batch, totals = self.batches.first, self.scoring.new_totals()
        with _RecordingScope(collect_losses=True) as scope:
            self.scoring.score(totals, batch, self.model(batch[0], training=True), scope.losses)
        counted = [v for metric in self.scoring.metrics.values() for v in metric.variables]
        known = {id(variable) for variable in (*self.model.variables, *counted)}
        outside = [variable for key, variable in scope.used.items() if key not in known]
        others = [*self.model.non_trainable_variables, *outside]
        moved = [at for at, variable in enumerate(others) if id(variable) in scope.state_mapping]
        if lost := [v.path for v in outside if id(v) in scope.state_mapping and not is_seed(v)]:
            source.warn(
                f"A training step changes {', '.join(lost[:4])}, which the model does not list "
                "among its weights, so the change stays on the client and is lost. For a metric, "
                "pass it in `metrics`. For a state, make it with the layer's add_weight."
            )
        return others, moved

    def variable(self, at: int, value: Any) -> Any:
        like = self.weights[at]
        variable = keras.Variable(value, dtype=like.dtype, name=like.name)
        variable.constraint = like.constraint
        variable.overwrite_with_gradient = like.overwrite_with_gradient
        variable._path = like.path  # Optimizers such as Muon choose by it.
        return variable


class _RecordingScope(keras.StatelessScope):  # type: ignore[misc]
    """Lists the variables that are read or assigned in it."""

    def __enter__(self) -> "_RecordingScope":
        self.used: dict[int, Any] = {}
        return super().__enter__()

    def get_current_value(self, variable: Any) -> Any:
        self.used[id(variable)] = variable
        return super().get_current_value(variable)

    def add_update(self, update: tuple[Any, Any]) -> None:
        self.used[id(update[0])] = update[0]
        super().add_update(update)


def is_seed(variable: Any) -> bool:
    return variable.name == "seed_generator_state"


def predict(model: Any, data: Batches) -> Any:
    """On the first batch, which builds the model if need be."""
    x = data.first[0]
    try:
        return model(x)
    except (ValueError, tf.errors.InvalidArgumentError) as error:
        error.add_note(
            f"The model was given a batch of {fl.types.type_from_tensors(x)}, from {data.owner}. "
            "If that has a dimension too many or too few, pass datasets of single examples, and "
            "`batch_size`."
        )
        raise


def describe(layer: Any) -> dict[str, Any]:
    """What tells two models with weights of the same shapes apart. Names and seeds do not."""
    if inner := getattr(layer, "layers", None):
        each = {f"layer {at}": describe(one) for at, one in enumerate(inner)}
        return each | {"layers": len(inner)}
    described: dict[str, Any] = {}
    for name in _SETTINGS:
        value = getattr(layer, name, None)
        value = getattr(value, "__name__", value)  # An activation is a function.
        if isinstance(value, str | int | float | tuple):
            described[name] = value
    return described | {"name": type(layer).__name__}


def _check_backend() -> None:
    if (backend := keras.backend.backend()) != "tensorflow":
        raise RuntimeError(
            f"fl.learning needs Keras's 'tensorflow' backend, but the backend is {backend!r}. "
            "Restart Python, and set os.environ['KERAS_BACKEND'] = 'tensorflow' before you import "
            "keras or fedlab."
        )


def _warn_of_unused_settings(model: Any, loss_weights: Any) -> None:
    for method in ("train_step", "test_step", "compute_loss", "compute_metrics"):
        usual = getattr(keras.Model, method)
        if getattr(type(model), method, usual) is not usual:
            source.warn(
                f"{type(model).__name__}.{method} is not used: fl.learning calls the model, and "
                "takes the loss from `loss` and from the layers' add_loss."
            )
    compiled = getattr(getattr(model, "_compile_loss", None), "_user_loss_weights", None)
    if compiled is not None and loss_weights is None:
        source.warn(
            f"The `loss_weights` of compile are not used. Pass loss_weights={compiled!r} here too."
        )
