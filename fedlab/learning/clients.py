"""The clients' data as users pass it: a mapping by label, or a descriptor with a URI for each."""

import sys
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from typing import Any

import fedlab as fl
from fedlab.executors.data_descriptors import CreateDataDescriptor, DataDescriptor
from fedlab.graphs import tf
from fedlab.graphs.data.arrays import ArraySequence
from fedlab.language import faults, ir


class Described(Mapping[Hashable, str]):
    """Each client's URI. The data is never read here."""

    def __init__(self, name: str, descriptor: DataDescriptor) -> None:
        blocks: Any = descriptor.argument
        if not _is_plain(descriptor):
            raise TypeError(
                f"A descriptor of `{name}` must have one URI for each client and no computation, "
                "as from fl.framework.CreateDataDescriptor or ClientDataBackend.descriptor."
            )
        self._labels = labels = descriptor.roster_labels or tuple(range(len(blocks)))
        self.type: Any = descriptor.type_signature.member  # type: ignore[attr-defined]
        self._uris = {label: block.uri for label, block in zip(labels, blocks, strict=True)}
        self._workers = descriptor.roster_workers and dict(
            zip(labels, descriptor.roster_workers, strict=True)
        )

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
        cohort.roster_population = self._labels
        return cohort

    def stand_in(self) -> Any:
        """A dataset of the same type, with one element of zeros, on which to build a model."""
        if not isinstance(self.type, fl.SequenceType):
            raise TypeError(f"Each client's data must be a sequence of examples, got {self.type}.")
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
            f"`{name}` must map each client's label to its data, as in {{'ann': dataset}}; got a "
            f"{type(data).__name__}.{advice}"
        )
    if not data:
        raise ValueError(f"`{name}` has no clients.")
    return data


def _is_plain(descriptor: DataDescriptor) -> bool:
    blocks: Any = descriptor.argument
    is_list = descriptor.computation is None and isinstance(blocks, list)
    return is_list and all(isinstance(block, ir.Data) for block in blocks)


def is_tf_dataset(value: Any) -> bool:
    """Asking does not import TensorFlow."""
    return "tensorflow" in sys.modules and isinstance(value, tf.data.Dataset)


def holds_datasets(data: Mapping[Any, Any] | DataDescriptor) -> bool:
    """Whether `for_types` gives datasets. A computation also takes a plain list of elements."""
    if isinstance(data, DataDescriptor):
        return _is_plain(data)
    return is_tf_dataset(next(iter(data.values()), None))


def for_types(data: Mapping[Hashable, Any]) -> Mapping[Hashable, Any]:
    """Data that can be read in this process, and has the types of `data`."""
    return {next(iter(data)): data.stand_in()} if isinstance(data, Described) else data


def given_datasets(data: Mapping[Hashable, Any]) -> list[tuple[Hashable, Any]]:
    """Those that the user made. Another mapping may make one only when it is asked for."""
    pairs = data.items() if isinstance(data, dict) else ()
    return [(label, value) for label, value in pairs if is_tf_dataset(value)]


class EmptyClients:
    """Tells whether a client has no examples. It looks at each client once, when it is asked."""

    def __init__(self, data: Mapping[Hashable, Any], is_empty: Callable[[Any], bool]) -> None:
        self._data, self._is_empty = data, is_empty
        self._known: dict[Hashable, bool] = {}

    def __contains__(self, label: Hashable) -> bool:
        """False for a client whose data is at a worker, until `ask_workers` has run."""
        if label not in self._known and not isinstance(self._data, Described):
            self._known[label] = self._is_empty(dataset_of(self._data, label))
        return self._known.get(label, False)

    def skip_call(self, labels: list[Hashable], computation: str) -> bool:
        """Whether only empty clients would answer. If so, `fl.faults` counts the call as made."""
        plan = faults.current()
        are_empty = (label in self for label in (plan.would_answer(labels) if plan else labels))
        if not (next(are_empty, False) and all(are_empty)):
            return False
        if plan:
            plan.check_enough(plan.draw(labels), labels, computation)
        return True

    def ask_workers(self) -> None:
        if not isinstance(self._data, Described):
            return

        @fl.tf_computation(self._data.type)
        def is_empty(dataset: Any) -> Any:
            return ~iter(dataset).get_next_as_optional().has_value()

        @fl.federated_computation(fl.type_at_clients(self._data.type))
        def find_empty_clients(data: fl.Value) -> fl.Value:
            return fl.federated_map(is_empty, data)

        with fl.faults():  # Nobody drops out, and the user's own faults do not count this call.
            found = find_empty_clients(argument(self._data, self._data))
        self._known = {label: bool(answer) for label, answer in found.items()}


def is_empty(dataset: Any) -> bool:
    if isinstance(dataset, ArraySequence):
        return dataset.count == 0
    if not is_tf_dataset(dataset):
        return isinstance(dataset, list | tuple) and not dataset
    if (count := int(dataset.cardinality())) != tf.data.UNKNOWN_CARDINALITY:
        return count == 0
    try:
        return next(iter(dataset), None) is None
    except tf.errors.OpError:  # The round meets it too, and names the client.
        return False


def argument(data: Mapping[Hashable, Any], labels: Iterable[Hashable]) -> Any:
    """What a computation is called with, for these clients."""
    if isinstance(data, Described):
        return data.descriptor(list(labels))
    get = _getter(data)
    return {label: get(label) for label in labels}


def dataset_of(data: Mapping[Hashable, Any], label: Hashable) -> Any:
    return _getter(data)(label)


def _getter(data: Mapping[Hashable, Any]) -> Callable[[Hashable], Any]:
    """A `ClientData` can give its rows without importing TensorFlow."""
    return getattr(data, "sequence_of", data.__getitem__)
