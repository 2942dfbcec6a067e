"""FedAvg and its relatives. They share one round, and differ in what a client does."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

import fedlab as fl
from fedlab.language.errors import short_tracebacks
from fedlab.language.support import arguments
from fedlab.learning import frameworks
from fedlab.learning.algorithms.algorithm import Algorithm
from fedlab.learning.algorithms.round import Given
from fedlab.learning.learner import Options

if TYPE_CHECKING:
    from fedlab.learning.aggregators.base import Aggregator, AggregatorFunction
    from fedlab.learning.aliases import Data, Model, Optimizer
    from fedlab.learning.keras.scoring import Loss, LossWeights, Metrics
    from fedlab.learning.parts.hooks import Part


@short_tracebacks()
def fed_avg(
    model: Model,
    data: Data,
    *,
    loss: Loss,
    loss_weights: LossWeights = None,
    metrics: Metrics = (),
    client_optimizer: Optimizer = "sgd",
    server_optimizer: Optimizer | None = None,
    aggregator: Aggregator | AggregatorFunction | None = None,
    epochs: int = 1,
    batch_size: int | None = None,
    client_settings: Callable[[int], Mapping[str, float]] | None = None,
    client_update: Part | None = None,
    server_update: Part | None = None,
    name: str = "fed_avg",
) -> Algorithm:
    """Federated averaging: clients train on their own data, and the server averages the changes.

    Args:
        model: A Keras model, a `torch.nn.Module`, or a function that makes one. Its weights are
            not changed.
        data: A `tf.data.Dataset` for each client, by label, as from `fl.datasets`; for PyTorch, it
            may be a `DataLoader`. It gives the types. An element is `(x, y)`, for Keras also
            `(x, y, sample_weight)`, or a dict with those keys. For data that stays at the workers,
            pass a descriptor.
        loss: A Keras loss, its name, or a function of the labels and the predictions. For a model
            with several outputs, a list or a dict of them. For PyTorch, a loss such as
            `CrossEntropyLoss()`, or a function of the output and the labels, in that order.
        loss_weights: How much each output's loss counts, as in `Model.compile`.
        metrics: A list of Keras metrics, names or functions, as in `Model.compile`. For PyTorch,
            a list or a dict of `"accuracy"` and of functions like `loss`.
        client_optimizer: A Keras optimizer or its name. For PyTorch, a function such as
            `lambda p: torch.optim.SGD(p, 0.1)`. It starts afresh in every round.
        server_optimizer: Applies the clients' update, and keeps its state. By default `SGD(1.0)`,
            which just adds it. With momentum this is FedAvgM, and with Adam it is FedAdam.
        aggregator: Makes one update of the clients'. By default `WeightedMean()`.
        epochs: How often a client goes through its data in a round.
        batch_size: 32 by default. Leave it out if the data is in batches already.
        client_settings: A function from the round, which counts from 1, to a dict of numbers. The
            `"learning_rate"` replaces that of `client_optimizer`, and `client_update` gets others.
        client_update: What a client does, in place of `model.train()`: a function of a
            `LocalModel` that returns the update, or an object with methods `init` and `update`.
        server_update: Changes the aggregator's result, before `server_optimizer` applies it: a
            function of that vector, or an object with methods `init` and `update`.
        name: That of a round in a trace.

    Returns:
        An `Algorithm`, which `fl.learning.train` runs.

    Example:
        >>> import fedlab as fl, keras, tensorflow as tf
        >>> data = {"ann": tf.data.Dataset.from_tensor_slices(([[1.0]], [2.0]))}
        >>> model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
        >>> sgd = keras.optimizers.SGD(0.25)
        >>> fed_avg = fl.learning.fed_avg(model, data, loss="mse", client_optimizer=sgd)
        >>> fl.learning.train(fed_avg, data, rounds=2, progress=False).history.loss.tolist()
        [4.0, 0.0]
    """
    if not (isinstance(name, str) and name.isidentifier()):
        raise ValueError(f"`name` must be a word such as 'my_algorithm', got {name!r}.")
    options = Options(
        name,
        loss,
        loss_weights,
        metrics,
        batch_size,
        client_optimizer,
        server_optimizer,
        epochs,
    )
    given = Given(aggregator, server_update, client_update, client_settings)
    return _with_local_steps(model, data, options, given)


@short_tracebacks()
def fed_prox(
    model: Model,
    data: Data,
    *,
    mu: float,
    loss: Loss,
    loss_weights: LossWeights = None,
    metrics: Metrics = (),
    client_optimizer: Optimizer = "sgd",
    server_optimizer: Optimizer | None = None,
    aggregator: Aggregator | AggregatorFunction | None = None,
    epochs: int = 1,
    batch_size: int | None = None,
    client_settings: Callable[[int], Mapping[str, float]] | None = None,
    server_update: Part | None = None,
) -> Algorithm:
    """FedProx: federated averaging in which each client stays near the server's weights.

    Args:
        mu: A client adds `mu / 2` times its squared distance from the server's weights to its loss.
        model, data, loss, loss_weights, metrics: As for `fed_avg`.
        client_optimizer, server_optimizer, aggregator, epochs, batch_size: As for `fed_avg`.
        client_settings, server_update: As for `fed_avg`.

    Returns:
        An `Algorithm`, which `fl.learning.train` runs.

    Example:
        >>> import fedlab as fl, keras, tensorflow as tf
        >>> data = {"ann": tf.data.Dataset.from_tensor_slices(([[1.0]], [2.0]))}
        >>> model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
        >>> fed_prox = fl.learning.fed_prox(model, data, mu=0.1, loss="mse")
        >>> fl.learning.train(fed_prox, data, rounds=1, progress=False)
        <Training after round 1: loss=4>
    """
    arguments.check_positive("mu", mu, or_zero=True)
    options = Options(
        "fed_prox",
        loss,
        loss_weights,
        metrics,
        batch_size,
        client_optimizer,
        server_optimizer,
        epochs,
    )
    given = Given(aggregator, server_update, None, client_settings, float(mu))
    return _with_local_steps(model, data, options, given)


@short_tracebacks()
def fed_sgd(
    model: Model,
    data: Data,
    *,
    loss: Loss,
    loss_weights: LossWeights = None,
    metrics: Metrics = (),
    server_optimizer: Optimizer = "sgd",
    aggregator: Aggregator | AggregatorFunction | None = None,
    batch_size: int | None = None,
    server_update: Part | None = None,
) -> Algorithm:
    """FedSGD: each client sends its gradient over all its data, and the server takes one step.

    Args:
        server_optimizer: Takes the step. It is given as `client_optimizer` is to `fed_avg`.
        model, data, loss, loss_weights, metrics, aggregator, batch_size: As for `fed_avg`.
        server_update: As for `fed_avg`.

    Returns:
        An `Algorithm`, which `fl.learning.train` runs.

    Example:
        >>> import fedlab as fl, keras, tensorflow as tf
        >>> data = {"ann": tf.data.Dataset.from_tensor_slices(([[1.0]], [2.0]))}
        >>> model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="zeros")])
        >>> sgd = keras.optimizers.SGD(0.25)
        >>> fed_sgd = fl.learning.fed_sgd(model, data, loss="mse", server_optimizer=sgd)
        >>> fl.learning.train(fed_sgd, data, rounds=2, progress=False).history.loss.tolist()
        [4.0, 0.0]
    """
    options = Options("fed_sgd", loss, loss_weights, metrics, batch_size, None, server_optimizer)
    return Algorithm(model, data, options, Given(aggregator, server_update))


@short_tracebacks()
def fed_eval(
    model: Model,
    data: Data,
    *,
    loss: Loss,
    loss_weights: LossWeights = None,
    metrics: Metrics = (),
    batch_size: int | None = None,
) -> fl.Computation:
    """Makes a computation that scores a model on the data of all clients together.

    Args:
        model, data, loss, loss_weights, metrics, batch_size: As for `fed_avg`.

    Returns:
        A computation `evaluate(weights, data)`, where `weights` is as from `model.get_weights()`
        or `model.state_dict()`. It returns a dict of the loss, each metric and `"examples"`.

    Example:
        >>> import fedlab as fl, keras, tensorflow as tf
        >>> data = {"ann": tf.data.Dataset.from_tensor_slices(([[1.0], [2.0]], [3.0, 4.0]))}
        >>> model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="ones")])
        >>> evaluate = fl.learning.fed_eval(model, data, loss="mae")
        >>> print(evaluate(model.get_weights(), data)["loss"])
        2.0
    """
    options = Options("fed_eval", loss, loss_weights, metrics, batch_size)
    return frameworks.of(model).evaluation(model, data, options)


def _with_local_steps(model: Model, data: Data, options: Options, given: Given) -> Algorithm:
    arguments.check_whole("epochs", options.epochs)
    if options.client_optimizer is None:
        raise TypeError("`client_optimizer` must be an optimizer, got None.")
    return Algorithm(model, data, options, given)
