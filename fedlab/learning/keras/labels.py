"""Checks that a client's labels fit the model's output, and agree with the other clients'."""

import itertools
import re
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from fedlab.graphs import tf
from fedlab.language import source
from fedlab.language.errors import name_clients
from fedlab.learning import clients


def aligned(y: Any, predicted: Any) -> Any:
    """Labels of shape [n] against predictions of [n, 1] would broadcast to [n, n]."""
    if y.shape.rank == predicted.shape.rank + 1 and y.shape[-1] == 1:
        return y[..., 0]
    lacks_axis = y.shape.rank == predicted.shape.rank - 1 and predicted.shape[-1] == 1
    return y[..., None] if lacks_axis else y


def check_shapes(
    score: Callable[..., Any], name: str, tensors: list[Any], owner: str, output: str
) -> Any:
    """Returns `score(*tensors)`, where those are the labels, the output and any sample weights.

    `name` is that of the loss or metric. `owner` and `output` say whose they are, for errors.
    """
    y, predicted, *weights = tensors
    if _is_from_keras(score) and all(tensor.shape[:1] == y.shape[:1] for tensor in tensors):
        # Two labels would broadcast over two outputs, and fail only in a batch of another size.
        sizes = {size for tensor in tensors for size in tensor.shape[1:]}
        rows = tf.range(next(n for n in itertools.count(max(2, len(y))) if n not in sizes)) % len(y)
        tensors = [tf.gather(tensor, rows) for tensor in tensors]
    try:
        return score(aligned(*tensors[:2]), *tensors[1:])
    except (ValueError, tf.errors.InvalidArgumentError) as error:
        weighted = f" and sample weights of shape {_shape(weights[0])}" if weights else ""
        advice = _advice(name, y, predicted) if _is_from_keras(score) else None
        raise ValueError(
            f"Cannot compute {name}: {owner} has labels of shape {_shape(y)}{weighted}, and "
            f"{output} has shape {_shape(predicted)}. {advice or f'The error was: {error}'}"
        ) from None


def warn_of_broadcast(loss: Any, y: Any, predicted: Any, owner: str, output: str) -> None:
    """Keras repeats a single label for each of several numbers of the output, or the reverse."""
    shapes = aligned(y, predicted).shape, predicted.shape
    is_broadcast = shapes[0].rank == shapes[1].rank and shapes[0] != shapes[1]
    if is_broadcast and _is_from_keras(loss) and not re.search("sparse|ctc|circle", loss.name):
        source.warn(
            f"{owner[0].upper()}{owner[1:]} has labels of shape {_shape(y)}, and {output} has "
            f"shape {_shape(predicted)}. {loss.name} repeats the smaller one to fit, which is "
            f"seldom right. {_advice(loss.name, y, predicted)}"
        )


def _is_from_keras(score: Any) -> bool:
    """A user's own loss may need the batch as it is, and may take labels of any shape."""
    inner = getattr(score, "fn", None) or getattr(score, "_fn", None) or score
    return getattr(inner, "__module__", "").startswith("keras.")


def _shape(tensor: Any) -> tuple[int | None, ...]:
    return (None, *tensor.shape[1:])


def _advice(name: str, y: Any, predicted: Any) -> str | None:
    has_same_shape = aligned(y, predicted).shape == predicted.shape
    is_one_number = y.shape[1:].num_elements() == 1
    if "sparse" in name.lower():
        if has_same_shape and not is_one_number:
            return "For one-hot labels, use the version without 'sparse' in its name."
        units = predicted.shape[-1]
        if y.dtype.is_numeric and tf.reduce_any((y < 0) | (y >= units)):
            return (
                f"The labels must be from 0 to {units - 1}, got {tf.reduce_min(y):g} to "
                f"{tf.reduce_max(y):g}. Give the last layer one unit for each class."
            )
        return None
    if has_same_shape:
        return None
    if "categorical" in name.lower() and is_one_number:
        return "For labels that are class numbers, use the version with 'sparse' in its name."
    classes = " For class numbers, use loss='sparse_categorical_crossentropy'." * is_one_number
    return f"Change the last layer or the labels, so that the two shapes are equal.{classes}"


@tf.autograph.experimental.do_not_convert
def check_binary(loss: Any, y: Any) -> None:
    """Keras takes classes 1 and 2, or -1 and 1, without a word, and learns nonsense."""
    if not (re.match("binary_(focal_)?crossentropy", loss.name) and y.dtype.is_numeric):
        return
    is_stray = (y < 0) | (y > 1)
    problem = "A binary cross-entropy needs labels from 0 to 1, and the data has"
    advice = "For fl.datasets, number the two classes, as in batches(32, classes=[1, 2])."
    if not tf.executing_eagerly():
        message = f"{problem} others. {advice}"
        tf.raw_ops.Assert(condition=~tf.reduce_any(is_stray), data=[message])
    elif tf.reduce_any(is_stray):
        raise ValueError(f"{problem} {y[is_stray][0].numpy()}. {advice}")


Classes = dict[Hashable, tuple[str, ...]]
"""For each client that has them, the names of its classes in their order."""


def classes_in(data: Mapping[Hashable, Any]) -> Classes:
    found = ((label, _class_names(dataset)) for label, dataset in clients.given_datasets(data))
    return {label: names for label, names in found if names}


def warn_of_class_numbers(by_argument: Mapping[str, Classes]) -> None:
    """Keras's `*_dataset_from_directory` numbers only the folders that one client has."""
    holders: dict[tuple[str, ...], dict[str, list[Hashable]]] = {}
    for name, found in by_argument.items():
        for label, classes in found.items():
            holders.setdefault(classes, {}).setdefault(name, []).append(label)
    longest = max(holders, key=len, default=())
    if all(classes == longest[: len(classes)] for classes in holders):
        return
    every = sorted({name for classes in holders for name in classes})
    lines = []
    for classes, owners in sorted(holders.items(), key=lambda item: len(item[0]))[:8]:
        who = " and ".join(f"{name_clients(labels)} of {name}" for name, labels in owners.items())
        numbers = [f"{name!r} is {at}" for at, name in enumerate(classes)]
        missing = [repr(name) for name in every if name not in classes]
        lacks = f"; no folder for {_some_of(missing)}" if missing else ""
        lines.append(f"\n  {who}: {_some_of(numbers)}{lacks}")
    source.warn(
        f"The clients number their classes differently, so their labels disagree:{''.join(lines)}\n"
        "Give every client a folder for each class, even an empty one, and load all of them with "
        "the same `class_names`."
    )


def _some_of(texts: list[str]) -> str:
    return ", ".join(texts[:10]) + ", ..." * (len(texts) > 10)


def _class_names(dataset: Any) -> tuple[str, ...]:
    """They stay on the dataset that Keras made, which may lie under a `map` or a `prefetch`."""
    while not hasattr(dataset, "class_names") and len(dataset._inputs()) == 1:
        dataset = dataset._inputs()[0]
    names = tuple(map(str, getattr(dataset, "class_names", None) or ()))
    # With a list of `labels`, Keras keeps the user's numbers and lists those that occur. Folders
    # named 0, 1, 2 look the same, but there each name is the folder of a file.
    paths = getattr(dataset, "file_paths", None)
    if names and paths and all(name.lstrip("-").isdecimal() for name in names):
        return names if set(re.split(r"[/\\]", str(paths[0]))) & set(names) else ()
    return names
