"""The lines of the user's program that a call went through."""

import ast
import functools
import linecache
import os
import textwrap

from fedlab.language.source import SourceLine, line_at
from fedlab.records.model import Step
from fedlab.views import words
from fedlab.views.explorer.packing import Json

MAX_LINES = 80
COLUMNS = 200


def listing(steps: list[Step]) -> tuple[list[Json], list[int | None]]:
    """Rows of source, file by file, and the row of each step."""
    files: dict[str, dict[int, str]] = {}
    for source, is_boundary in dict.fromkeys((step.source, step.is_boundary) for step in steps):
        if source:
            lines = files.setdefault(source.file, {})
            lines.setdefault(source.line, source.text)
            lines.update(() if is_boundary else _function_around(source))
    places = [(file, line) for file, lines in files.items() for line in sorted(lines)]
    rows = [
        {
            "file": words.clip(os.path.basename(file), 40),
            "line": line,
            "text": words.clip(files[file][line].expandtabs(4), COLUMNS),
        }
        for file, line in places
    ]
    row_of = {place: row for row, place in enumerate(places)}
    return rows, [row_of[s.source.file, s.source.line] if s.source else None for s in steps]


def quote(source: SourceLine | None) -> str:
    return words.clip(source.quote(), COLUMNS) if source else ""


@functools.lru_cache(maxsize=1024)
def _function_around(source: SourceLine) -> tuple[tuple[int, str], ...]:
    """A trace records single lines. Their function is added if this process has its text."""
    lines = _known_text(source)
    spans = [span for span in _functions("".join(lines)) if source.line in span]
    span = min(spans, key=len, default=range(0))
    if len(span) > MAX_LINES:
        return ()
    text = textwrap.dedent("".join(lines[line - 1] for line in span))
    return tuple(zip(span, text.split("\n"), strict=False))


def _known_text(source: SourceLine) -> list[str]:
    """It opens no file: a loaded trace may name any, and its report is for sharing."""
    for path, entry in list(linecache.cache.items()):
        lines = entry[2] if len(entry) > 1 else []
        has_line = 0 < source.line <= len(lines) and lines[source.line - 1].strip() == source.text
        if has_line and line_at(path, source.line) == source:
            return lines
    return []


@functools.lru_cache(maxsize=16)
def _functions(text: str) -> list[range]:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError):
        return []
    return [
        range(
            min([node.lineno, *(part.lineno for part in node.decorator_list)]), node.end_lineno + 1
        )
        for node in ast.walk(tree)
        if isinstance(node, ast.FunctionDef) and node.end_lineno
    ]
