"""An aggregator that is written in NumPy, and the chain of several."""

import dataclasses
import difflib
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.language import source
from fedlab.learning.aggregators import means
from fedlab.learning.aggregators.pipeline import Pipeline
from fedlab.learning.aggregators.privacy import PrivateMean
from fedlab.learning.aggregators.quantization import QuantizedMean
from fedlab.learning.parts.hooks import Start
from fedlab.learning.parts.steps import RoundValues, member_type
from fedlab.learning.parts.vectors import Layout

AggregatorFunction = Callable[[fl.Value, fl.Value, fl.Value, fl.Value], fl.Value]
"""`(updates, examples, client_seeds, server_seed)` to one update, in the federated language."""

BUILT_IN = (means.WeightedMean, means.Median, QuantizedMean, PrivateMean, means.SimulatedSecureMean)
"""Those in the federated language."""

_STEPS = ("encode", "combine", "update")
_METHODS = (*_STEPS, "decode", "init", "init_client")


class Aggregator:
    """The base of your own aggregator. Define those of these methods that you need, in NumPy.

    - `encode(update)` runs on each client, and returns what it sends.
    - `decode(update)` undoes that, when it has arrived.
    - `combine(updates)` gets a matrix with a row for each client, and returns one update. Without
      it, the result is the mean by examples.
    - `update(update)` changes that result, at the server.
    - `init_client()` and `init()` give the first `state` of each client, and of the server.

    An update is a flat vector. A method gets more values by naming them as parameters:

    - `encode`: `state`, `server_state`, `examples`, `round`, `layers` and `rng`. It may return a
      dict of `"update"` and other values, which the next three methods get by name.
    - `decode`: `size`, the length of the update that `encode` got.
    - `combine` and `update`: `state`, `round`, `population`, `layers`, `rng`, and the model's
      `weights`. `combine` also gets `examples`, and other values of the `client_update`.

    A method that takes `state` returns a pair: its result, and the next state.

    Example:
        >>> import fedlab as fl, numpy as np
        >>> class Vote(fl.learning.Aggregator):
        ...     def combine(self, updates):
        ...         return np.sign(np.sign(updates).sum(axis=0))
        >>> @fl.federated_computation(fl.type_at_clients((np.float32, [2])))
        ... def vote(updates):
        ...     return Vote()(updates, None, None, None)
        >>> print(vote([[1, -2], [3, -1], [-9, 9]]))
        [ 1. -1.]
    """

    def __init_subclass__(cls, **kwargs: object) -> None:
        super().__init_subclass__(**kwargs)
        missing = [name for name in _METHODS if not hasattr(cls, name)]
        for name, method in vars(cls).items():
            if inspect.isfunction(method) and name not in _METHODS and name[0] != "_":
                spelt = "combine" if name == "aggregate" else name
                for meant in difflib.get_close_matches(spelt, missing, 1, cutoff=0.8):
                    source.warn(
                        f"fedlab never calls {cls.__name__}.{name}. Did you mean `{meant}`? If it "
                        "is a helper, begin its name with an underscore."
                    )

    def __call__(
        self, updates: fl.Value, examples: fl.Value, client_seeds: fl.Value, server_seed: fl.Value
    ) -> fl.Value:
        """Aggregates in a federated computation of your own, if no method needs a state."""
        layout = Layout(member_type(updates))
        start = Start(layout, np.zeros(layout.size, layout.dtype), None)
        pipeline = pipeline_of(self, start, ())
        if needs := sorted(pipeline.wanted & {"state", "round", "population", "weights"}):
            raise TypeError(
                f"{self!r} needs `{needs[0]}`, which a call with four arguments cannot give it. "
                "Pass it as the `aggregator` of fed_avg, alone or in fl.learning.chain."
            )
        now = RoundValues(layout, client_seeds, {"server_seed": server_seed})
        now.sent["examples"] = means.counts(examples)
        return pipeline(now, updates)[0]


@dataclasses.dataclass(frozen=True, repr=False)
class Chain(Aggregator):
    stages: tuple[Any, ...]

    def __repr__(self) -> str:
        return f"chain({', '.join(map(repr, self.stages))})"


def chain(*aggregators: Aggregator | AggregatorFunction) -> Aggregator:
    """Makes one aggregator of several. An update passes through them from left to right.

    Args:
        *aggregators: Each but the last changes single updates, as `Clip`, `Quantize` and `TopK` do.
            The last may be any aggregator. If it too changes single updates, the mean follows.
            At the server, their methods `decode` and `update` run from right to left.

    Returns:
        The aggregator.

    Example:
        >>> from fedlab.learning import Clip, Quantize, WeightedMean, chain
        >>> chain(Clip(1.0), Quantize(bits=4), WeightedMean())
        chain(Clip(norm=1.0), Quantize(bits=4), WeightedMean())
    """
    if not aggregators:
        raise ValueError("`chain` needs at least one aggregator.")
    stages = tuple(stage for one in aggregators for stage in stages_of(one))
    for stage in stages[:-1]:
        if not isinstance(stage, Aggregator) or hasattr(stage, "combine"):
            raise ValueError(
                f"{stage!r} makes one update of the clients' updates, so it must come last."
            )
    return Chain(stages)


def stages_of(aggregator: Any) -> tuple[Any, ...]:
    """Raises for what is no aggregator."""
    if isinstance(aggregator, Chain):
        return aggregator.stages
    if isinstance(aggregator, Aggregator) and not any(hasattr(aggregator, n) for n in _STEPS):
        raise TypeError(f"{type(aggregator).__name__} must define one of {', '.join(_STEPS)}.")
    if _has_own_steps(aggregator) and not isinstance(aggregator, means.Median):
        raise TypeError(
            f"{type(aggregator).__name__} must be a subclass of fl.learning.Aggregator, or its "
            "methods would not be called. To follow it with another, use fl.learning.chain."
        )
    try:
        inspect.signature(aggregator).bind("updates", "examples", "client_seeds", "server_seed")
    except TypeError:
        raise TypeError(
            "`aggregator` must be an aggregator such as fl.learning.Median(), or a function of "
            f"(updates, examples, client_seeds, server_seed); got {aggregator!r}."
            f"{_advice(aggregator)}"
        ) from None
    return (aggregator,)


def _advice(given: Any) -> str:
    if isinstance(given, type):
        return " Add brackets, to make one."
    if isinstance(given, list | tuple):
        return " To use several, pass fl.learning.chain(first, second)."
    return " To write one in NumPy, subclass fl.learning.Aggregator, and define combine(updates)."


def _has_own_steps(aggregator: Any) -> bool:
    """Whether it is a built-in aggregator's subclass that only adds methods of an `Aggregator`."""
    kind = type(aggregator)
    base = next((one for one in BUILT_IN if issubclass(kind, one)), None)
    if base is None or kind.__call__ is not base.__call__:
        return False
    return any(getattr(kind, name, None) is not getattr(base, name, None) for name in _STEPS)


def pipeline_of(
    aggregator: Any, start: Start, sent: Sequence[str], has_python: bool = False
) -> Pipeline:
    """The median is a graph, which any worker runs, unless the round `has_python` steps anyway."""
    *stages, last = stages_of(aggregator)
    is_numpy_median = type(last) is means.Median and (stages or has_python)
    if isinstance(last, Aggregator) or is_numpy_median or _has_own_steps(last):
        return Pipeline([*stages, last], None, start, sent)
    is_default = stages and type(last) is means.WeightedMean
    return Pipeline(stages, None if is_default else last, start, sent)
