"""What a user's client update is given: the model on one client."""

from collections.abc import Callable
from typing import Any

from numpy.typing import ArrayLike

from fedlab.language.aliases import PythonValue
from fedlab.learning.learner import Pass, Passes
from fedlab.learning.parts import vectors
from fedlab.learning.parts.vectors import Layout, Sum

Vector = PythonValue
"""A flat NumPy array. On a client of a Keras model, it is a TensorFlow tensor."""


class LocalModel:
    """The model on one client, with that client's data. A `client_update` gets one.

    Weights, changes and gradients are flat vectors: of NumPy for a PyTorch model, and of TensorFlow
    for a Keras model. Code that uses only `+`, `-`, `*`, `/` and `**` works with both. No method
    changes `weights`.

    After the model, a `client_update` may name `state`, `server_state`, `round`, `layers`, `seed`
    and any of the `client_settings` as parameters. It returns the change of the weights, or a dict
    of `"update"` and other values, which the server's parts get by name. If it takes `state`, it
    returns a pair of that and the next state, and its method `init` gives the first state.

    Example:
        >>> import fedlab as fl, keras, tensorflow as tf
        >>> data = {"ann": tf.data.Dataset.from_tensor_slices(([[1.0]], [2.0]))}
        >>> model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
        >>> def half_way(model):
        ...     return model.train(learning_rate=0.25) / 2
        >>> careful = fl.learning.fed_avg(model, data, loss="mse", client_update=half_way)
        >>> fl.learning.train(careful, data, rounds=2, progress=False).history.loss.tolist()
        [4.0, 1.0]
    """

    def __init__(
        self, passes: Passes, layout: Layout, weights: Any, dataset: Any, seed: Any, rate: Any
    ) -> None:
        self._passes, self._layout, self._received = passes, layout, weights
        self._dataset, self._seed, self._rate = dataset, seed, rate
        self._weights = layout.flatten(passes.layers_of(weights))
        if not vectors.is_tensor(self._weights):  # `train` would not see a change in place.
            self._weights.flags.writeable = False
        self._fits: list[Pass] = []
        self._others: list[Pass] = []
        self._sums: tuple[Sum, Sum] | None = None

    @property
    def weights(self) -> Vector:
        """The weights that the server sent. They are read-only: pass others as `start` or `at`."""
        return self._weights

    def train(
        self,
        adjust: Callable[[Vector, Vector], Vector] | None = None,
        *,
        start: ArrayLike | None = None,
        learning_rate: ArrayLike | None = None,
    ) -> Vector:
        """Trains for the algorithm's `epochs`, with a new copy of its `client_optimizer`.

        Args:
            adjust: Gets the gradient and the weights at each step, and returns the gradient that
                the optimizer is to use.
            start: The weights to start from. By default they are `weights`.
            learning_rate: Replaces that of the optimizer, and that of `client_settings`.

        Returns:
            The change of the weights, from `start`.
        """
        if not (adjust is None or callable(adjust)):
            raise TypeError(
                "`adjust` must be a function of (gradient, weights), got a "
                f"{type(adjust).__name__}. Pass weights as `start=`, and `epochs=` to fed_avg."
            )
        layout, weights = self._layout, self._at(start, "`start`")
        first = self._passes.layers_of(weights)
        self._sums = total, steps = Sum(self.weights, [layout.size]), Sum(self.weights, [])

        def at_each_step(gradients: list[Any], trainable: list[Any]) -> list[Any]:
            statistics = first[len(trainable) :]
            gradient = layout.flatten([*gradients, *(0 * one for one in statistics)])
            total.add(gradient)
            steps.add(1)
            if adjust is None:
                return gradients
            adjusted = adjust(gradient, layout.flatten([*trainable, *statistics]))
            return layout.split(adjusted, "The result of `adjust`")[: len(trainable)]

        rate = self._rate if learning_rate is None else learning_rate
        # A second call has other shuffles. The fast path needs the first seed as it came.
        seed = self._seed + 2 * len(self._fits) if self._fits else self._seed
        self._fits.append(self._passes.fit(weights, self._dataset, seed, at_each_step, rate))
        return layout.flatten(self._fits[-1].update)

    def gradient(self, at: ArrayLike | None = None) -> Vector:
        """Computes the gradient of the mean loss over all the client's examples.

        Args:
            at: The weights. By default they are `weights`.

        Returns:
            The gradient. For a statistic, such as BatchNorm's, it has minus the change.
        """
        self._others.append(self._passes.descend(self._at(at, "`at`"), self._dataset, self._seed))
        return -self._layout.flatten(self._others[-1].update)

    def loss(self, at: ArrayLike | None = None) -> PythonValue:
        """Computes the mean loss over all the client's examples, as an evaluation does.

        Args:
            at: The weights. By default they are `weights`.

        Returns:
            One number.
        """
        totals = self._passes.score(self._at(at, "`at`"), self._dataset)
        self._others.append(Pass([], totals))
        count = vectors.at_least_1(self._number(totals["examples"]))
        return self._number(totals["loss"]) / count

    @property
    def steps(self) -> PythonValue:
        """How many steps the latest `train` took, as a float."""
        return self._latest("steps")[1].read()

    @property
    def mean_gradient(self) -> Vector:
        """The mean of the gradients in the steps of the latest `train`, before `adjust`."""
        total, steps = self._latest("mean_gradient")
        return total.read() / vectors.at_least_1(steps.read())

    def _reported(self) -> tuple[Pass, bool]:
        """The pass whose metrics the history shows, and whether it trained."""
        if not (self._fits or self._others):
            self.loss()
        return (self._fits or self._others)[0], bool(self._fits)

    def _latest(self, name: str) -> tuple[Sum, Sum]:
        if self._sums is None:
            raise ValueError(f"`{name}` is known only after model.train().")
        return self._sums

    def _at(self, vector: Any, subject: str) -> Any:
        if vector is None:
            return self._received
        return self._passes.with_layers(self._received, self._layout.split(vector, subject))

    def _number(self, value: Any) -> Any:
        return vectors.cast(value, self._layout.dtype)
