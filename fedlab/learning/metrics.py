"""The metrics that a computation returns, as the columns of a table."""

from typing import Any

import numpy as np

from fedlab.language.type_system import containers


def columns(metrics: Any, name: str = "") -> dict[str, Any]:
    """Nested metrics as plain Python values, under names such as `client.loss`."""
    parts = None if isinstance(metrics, np.generic) else containers.elements_of(metrics)
    if parts is None:
        is_text = isinstance(metrics, bytes)
        value = metrics.decode(errors="replace") if is_text else np.asarray(metrics).tolist()
        return {name or "metrics": value}
    flat: dict[str, Any] = {}
    for index, (key, part) in enumerate(parts):
        flat |= columns(part, f"{name}.{key or index}".removeprefix("."))
    return flat
