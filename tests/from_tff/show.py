"""Prints results so that the text is the same under every version of Python, NumPy and TF.

Containers appear with their class names. NumPy values read `int32(3)` or `float32[1.0, 2.0]`,
and TensorFlow's have `tf.` in front.
"""

import dataclasses
import sys

import attr
import numpy as np
import tensorflow as tf


def show(label, value):
    print(f"{label}: {_text(value)}")


def attempt(label, action):
    """Shows what `action()` returns, or the kind of error that it raises."""
    try:
        result = action()
    except TypeError:
        print(f"{label}: raises TypeError")
    except ValueError:
        print(f"{label}: raises ValueError")
    except Exception:
        print(f"{label}: raises another error")
    else:
        show(label, result)


def _text(value):
    if isinstance(value, tf.data.Dataset):
        # Deliberate difference: a sequence is a Dataset in fedlab, and a list in TFF 0.87.
        return _text(list(value.as_numpy_iterator()))
    if isinstance(value, tf.RaggedTensor):
        return f"RaggedTensor({value.dtype.name}, {value.to_list()})"
    if isinstance(value, tf.SparseTensor):
        parts = (value.indices, value.values, value.dense_shape)
        return f"SparseTensor({', '.join(_array(np.asarray(part)) for part in parts)})"
    if isinstance(value, tf.Tensor):
        return "tf." + _array(np.asarray(value))
    if isinstance(value, tf.DType):
        return "tf." + value.name
    if isinstance(value, (np.ndarray, np.generic)):
        return _array(value)
    fields = _fields(value)
    if fields is None:
        return repr(value) if isinstance(value, (str, bytes)) else str(value)
    inside = ", ".join(_text(v) if name is None else f"{name}={_text(v)}" for name, v in fields)
    return f"[{inside}]" if type(value) is list else f"{type(value).__name__}({inside})"


def _array(value):
    dtype = "string" if value.dtype.kind in "OSU" else value.dtype.name
    return f"{dtype}{value.tolist()!r}" if value.ndim else f"{dtype}({value.tolist()!r})"


def _fields(value):
    """Returns a container's (name, value) pairs, or None for anything else."""
    if type(value) is dict:
        # Deliberate difference: fedlab keeps a plain dict's order, and TFF 0.33 sorts it.
        return sorted(value.items())
    if isinstance(value, dict):
        return list(value.items())
    if dataclasses.is_dataclass(value):
        return [(f.name, getattr(value, f.name)) for f in dataclasses.fields(value)]
    if attr.has(type(value)):
        return list(attr.asdict(value, recurse=False).items())
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return list(zip(value._fields, value))
    if isinstance(value, (list, tuple)):
        return [(None, element) for element in value]
    if type(value).__name__ == "Struct":
        # The Struct may be TFF's or fedlab's, so ask the package that it came from.
        package = sys.modules[type(value).__module__.partition(".")[0]]
        return package.structure.to_elements(value)
    return None
