"""The devices that TensorFlow code can be pinned to."""

import contextlib
from typing import Any

from fedlab.graphs import tf


def on(device: str | None) -> contextlib.AbstractContextManager[Any]:
    """With no device, it does not import TensorFlow."""
    return tf.device(device) if device else contextlib.nullcontext()


def checked(device: Any) -> Any:
    """TensorFlow would quietly run on another device if this one did not exist."""
    if device is None:
        return None
    known = [logical.name for logical in tf.config.list_logical_devices()]
    name = getattr(device, "name", device)
    try:
        wanted = tf.DeviceSpec.from_string(name)
    except (ValueError, TypeError, AttributeError):
        wanted = tf.DeviceSpec()
    if f"/device:{wanted.device_type}:{wanted.device_index or 0}" not in known:
        raise ValueError(
            f"There is no device {name!r}. The logical devices are {', '.join(known)}."
        )
    return device
