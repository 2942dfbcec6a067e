"""Shortens the printed form of a type, and keeps its outline and placement."""

import functools

from fedlab.views import words


@functools.lru_cache(maxsize=256)  # Every round of a report has the same types.
def short_type(text: str, width: int) -> str:
    """`{<a=int32,b=int32,c=int32>}@CLIENTS` may become `{<a=int32,…+2>}@CLIENTS`."""
    # Field names may hold brackets and mislead the outline, so the clip has the last word.
    return words.clip(_fit(words.printable(text), width), width, tail=len("}@CLIENTS"))


def _fit(text: str, width: int) -> str:
    if words.columns(text) <= width:
        return text
    if text.startswith("(") and " -> " in text:
        parameter, result = text[1:-1].split(" -> ", 1)
        result = _fit(result, max(width // 2, width - len(parameter)) - 6)
        return f"({_fit(parameter, width - len(result) - 6)} -> {result})"
    start, end = text.find("<") + 1, text.rfind(">")
    if not 0 < start < end:
        return text
    room = width - words.columns(text[:start] + text[end:])
    return text[:start] + _fit_fields(_fields(text[start:end]), room) + text[end:]


def _fit_fields(fields: list[str], room: int) -> str:
    if room < 4:
        return "…"
    if len(fields) <= room // 4:
        for share in range(room, -1, -4):
            every = ",".join(_fit(field, share) for field in fields)
            if words.columns(every) <= room:
                return every
    kept: list[str] = []
    for field in fields:
        left = room - words.columns(",".join([*kept, f",…+{len(fields) - len(kept) - 1}"]))
        field = _fit(field, left)
        if words.columns(field) > left:
            break
        kept.append(field)
    return ",".join([*kept, f"…+{len(fields) - len(kept)}"]) if kept else "…"


def _fields(text: str) -> list[str]:
    fields, depth, start = [], 0, 0
    for index, char in enumerate(text):
        if char in "<[({":
            depth += 1
        elif char in ">])}" and text[index - 1 : index + 1] != "->":
            depth -= 1
        elif char == "," and depth == 0:
            fields.append(text[start:index])
            start = index + 1
    return [*fields, text[start:]]
