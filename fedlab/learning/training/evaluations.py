"""Which function tests a process of the user's, and what it takes."""

from collections.abc import Callable
from typing import Any

import fedlab as fl
from fedlab.language import source, structure


def of(process: Any, given: Any) -> Callable[..., Any]:
    """`given` is the `evaluate` of `train`."""
    evaluate = getattr(process, "evaluate", None) if given is None else given
    if evaluate is None:
        return _trial_round(process.next)
    if not callable(evaluate):
        raise TypeError(f"`evaluate` must be a function of (state, data), got {evaluate!r}.")
    return evaluate


def takes_only_weights(evaluate: Any, state_type: Any) -> bool:
    """As an evaluation from `fed_eval` does, of a state that has `weights` among other things."""
    taken = evaluate.type_signature.parameter if isinstance(evaluate, fl.Computation) else None
    if not (isinstance(taken, fl.StructType) and isinstance(state_type, fl.StructType)):
        return False
    first = getattr(taken[0], "member", taken[0])
    has_weights = "weights" in structure.name_list(state_type)
    return has_weights and first.is_assignable_from(state_type["weights"])


def _trial_round(next: Any) -> fl.Computation:
    returned = next.type_signature.result
    names = structure.name_list(returned) if isinstance(returned, fl.StructType) else []
    found = [name for name in ("metrics", "measurements") if name in names]
    advice = "Pass evaluate=, a computation of the state and the data that returns metrics."
    if not found:
        raise TypeError(
            f"`test_data` cannot be used: your process has no evaluate, and its next returns no "
            f"'metrics'. {advice}"
        )
    source.warn(
        f"Your process has no evaluate, so the test_ columns are the metrics of {next.__name__} on "
        "`test_data`, whose new state is thrown away. If it measures while it trains, they look "
        f"too good. {advice}"
    )

    def evaluate(arguments: fl.Value) -> Any:
        return next(*arguments)[found[0]]

    return fl.federated_computation(evaluate, next.type_signature.parameter)
