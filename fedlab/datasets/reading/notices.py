"""Notices about single files, gathered so that a folder gives one of each kind."""

from fedlab.language import source
from fedlab.language.errors import count_of


class Notices:
    def __init__(self) -> None:
        self._by_kind: dict[str, list[str]] = {}

    def add(self, kind: str, message: str) -> None:
        self._by_kind.setdefault(kind, []).append(message)

    def __enter__(self) -> "Notices":
        return self

    def __exit__(self, *_: object) -> None:
        """Also after an error, which a wrong encoding may explain."""
        for first, *others in self._by_kind.values():
            more = f" The same is true of {count_of(len(others), 'more file')}." if others else ""
            source.warn(first + more)
