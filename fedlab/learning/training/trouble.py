"""The warnings at the end of an algorithm's run that went wrong."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fedlab.language import source
from fedlab.learning.learner import SKIPPED
from fedlab.tracing import sessions

History = Sequence[dict[str, Any]]

_MOST_SKIPPED = 0.1
_MOST_GROWTH = 2


def where_to_look() -> str:
    if sessions.innermost_block():
        return "trace.diagnose() looks for the cause."
    if sessions.history() is not None:
        return "fl.history().diagnose() looks for the cause."
    return "To find the cause, train inside `with fl.trace() as trace:`, and call trace.diagnose()."


def warn(heading: str, history: History, first_weights: Any, last_weights: Any) -> None:
    """The weights are vectors."""
    found = _nonfinite(history, last_weights) or _growth(history)
    if not found and sum(map(bool, history)) > 1 and np.array_equal(first_weights, last_weights):
        found = f"The weights have not changed in {len(history)} rounds."
    if found:
        source.warn(f"{heading}{found} {where_to_look()}")
    shares = [row[SKIPPED] for row in history if SKIPPED in row]
    if shares and np.mean(shares) > _MOST_SKIPPED:
        source.warn(
            f"{heading}Loss scaling skipped {np.mean(shares):.0%} of the clients' training, "
            "because the scaled gradients overflowed. Each round starts again at the first scale, "
            "so lower it: "
            "client_optimizer=keras.optimizers.LossScaleOptimizer(optimizer, initial_scale=128.0)."
        )


def _nonfinite(history: History, weights: Any) -> str | None:
    found = [
        f"The {name} is {row[name]} in round {round}."
        for round, row in enumerate(history, 1)
        for name in ("loss", "test_loss")
        if not np.isfinite(row.get(name, 0))
    ]
    if not np.isfinite(weights).all():  # A ReLU can turn a NaN into 0, so the loss may look well.
        found.append("The trained weights have a NaN or an infinity.")
    causes = "A NaN in the data, unscaled features or a large learning rate can do that."
    return f"{found[0]} {causes}" if found else None


def _growth(history: History) -> str | None:
    """Several rounds at each end, because one cohort may have harder data than another."""
    losses = [row["loss"] for row in history if "loss" in row]
    count = min(len(losses) // 2, 3)
    if count < 2 or not min(losses[-count:]) > _MOST_GROWTH * max(losses[: count - 1]) > 0:
        return None
    return f"The loss has grown from {losses[0]:.3g} to {losses[-1]:.3g}."
