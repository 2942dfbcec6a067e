"""The clients' data as users pass it: a mapping by label, or a descriptor with a URI for each."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import Any

import fedlab as fl
from fedlab.executors.data_descriptors import CreateDataDescriptor, DataDescriptor
from fedlab.graphs import tf
from fedlab.language import ir

Data = Mapping[Hashable, Any] | DataDescriptor


class Described(Mapping[Hashable, str]):
    """Each client's URI. The data is never read here."""

    def __init__(self, name: str, descriptor: DataDescriptor) -> None:
        blocks: Any = descriptor._arg
        is_plain = descriptor._comp is None and isinstance(blocks, list)
        if not (is_plain and all(isinstance(block, ir.Data) for block in blocks)):
            raise TypeError(
                f"A descriptor of {name} has one URI for each client and no computation, as from "
                "fl.framework.CreateDataDescriptor or ClientDataBackend.descriptor."
            )
        self._labels = labels = descriptor._labels or tuple(range(len(blocks)))
        self.type: Any = descriptor.type_signature.member  # type: ignore[attr-defined]
        self._uris = {label: block.uri for label, block in zip(labels, blocks, strict=True)}
        self._workers = descriptor._workers and dict(zip(labels, descriptor._workers, strict=True))

    def __getitem__(self, label: Hashable) -> str:
        return self._uris[label]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self._uris)

    def __len__(self) -> int:
        return len(self._uris)

    def descriptor(self, labels: list[Hashable]) -> DataDescriptor:
        uris = {label: self[label] for label in labels}
        workers = [self._workers[label] for label in labels] if self._workers else None
        cohort = CreateDataDescriptor(uris, self.type, workers=workers)
        cohort._among = self._labels
        return cohort

    def stand_in(self) -> Any:
        """A dataset of the same type, with one element of zeros, on which to build a model."""
        if not isinstance(self.type, fl.SequenceType):
            raise TypeError(f"Each client's data is a sequence of examples, not a {self.type}.")
        specs = fl.types.type_to_tf_tensor_specs(self.type.element)

        def zeros(spec: Any) -> Any:
            return tf.zeros([2 if size is None else size for size in spec.shape], spec.dtype)

        element = tf.nest.map_structure(zeros, specs)
        return tf.data.Dataset.from_generator(lambda: [element], output_signature=specs)


def by_label(name: str, data: Any) -> Mapping[Hashable, Any]:
    """`name` is that of the argument, for errors."""
    if isinstance(data, DataDescriptor):
        data = Described(name, data)
    if not isinstance(data, Mapping):
        is_list = isinstance(data, list | tuple)
        advice = " For a list of clients, pass dict(enumerate(clients))." if is_list else ""
        raise TypeError(
            f"{name} maps each client's label to its data, as in {{'ann': dataset}}, but is a "
            f"{type(data).__name__}.{advice}"
        )
    if not data:
        raise ValueError(f"{name} has no clients.")
    return data


def for_types(name: str, data: Any) -> Mapping[Hashable, Any]:
    """Data that can be read in this process, and has the types of `data`."""
    found = by_label(name, data)
    return {next(iter(found)): found.stand_in()} if isinstance(found, Described) else found


def argument(data: Mapping[Hashable, Any], labels: Iterable[Hashable]) -> Any:
    """What a computation is called with, for these clients."""
    if isinstance(data, Described):
        return data.descriptor(list(labels))
    return {label: data[label] for label in labels}
