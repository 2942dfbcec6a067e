"""Names for the values in public signatures whose class follows from a fedlab type."""

from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, TypeAlias

if TYPE_CHECKING:
    # A type checker cannot see a fedlab type, so it must allow every use of such a value.
    PythonValue: TypeAlias = Any
    Label: TypeAlias = Any  # A `dict[str, ...]` is no `Mapping[Hashable, ...]` to a type checker.
else:
    Label = Hashable

    class PythonValue:
        """In a signature: a value whose class follows from its fedlab type.

        A tensor is a NumPy array or scalar, and a sequence is a `tf.data.Dataset`. A struct is a
        tuple, a dict or another container. A value at the clients is a list, or a dict by label.
        """
