"""A sequence as plain Python sees it."""

from collections.abc import Iterator
from typing import Any

from fedlab.graphs.data import arrays, datasets
from fedlab.language import types
from fedlab.language.aliases import PythonValue
from fedlab.language.types import SequenceType, Type


class Batches:
    """The elements of a sequence, as NumPy arrays. Each loop over it gets new copies of them."""

    def __init__(self, sequence: Any, element: Type) -> None:
        self.sequence, self._element = sequence, element

    @property
    def type_signature(self) -> SequenceType:
        return SequenceType(self._element)

    def __iter__(self) -> Iterator[PythonValue]:
        for item in datasets.iterate(self.sequence, self._element):
            yield types.to_containers(item, self._element, arrays.for_python)

    as_numpy_iterator = __iter__

    def __len__(self) -> int:
        if (count := datasets.count_of(self.sequence)) is None:
            raise TypeError("The length of this sequence is not known. Count it in a loop.")
        return count

    def __bool__(self) -> bool:
        return datasets.count_of(self.sequence) != 0

    def stacked(self) -> PythonValue:
        """All elements as one with a leading axis. None if there are none, or shapes differ."""
        sequence = self.sequence
        if not isinstance(sequence, arrays.ArraySequence):
            items = list(datasets.iterate(sequence, self._element))
            sequence = datasets.from_elements(items, self._element)
        if (stacks := sequence.stacked()) is None:
            return None
        ordered = arrays.as_structs(stacks, self._element)
        return types.to_containers(ordered, self._element, lambda stack, _: stack)

    def __repr__(self) -> str:
        return arrays.described(self._element)
