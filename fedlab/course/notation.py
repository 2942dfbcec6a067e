"""Finds slips of notation in a type that a student wrote, apart from what the type means."""

import re

_DTYPE = r"(?:(?:float|u?int)(?:8|16|32|64)|bool|string|str)"
_STRUCT = "A struct goes in angle brackets, as in `<int32,bool>` or `<x=int32,y=bool>`."
_SHAPE = "A shape goes in square brackets after the dtype, as in `int32[2]` or `int32[?]`."

# Each slip: its pattern in lower-case text without spaces, what was meant, and the hint.
_SLIPS = (
    (r"^[a-z][=:]", "", "Write only the type, without the name of the value."),
    (r"['\"`]", "", "A type has no quotes in it."),
    (r"\b(?:tff?|np|fl)\.", "", "Leave out `tf.`, `np.` and `fl.`."),
    (
        r"(?<=[\d>}\])])@?(?:at|on)?[:.]?(server|client)s?\b",
        lambda match: "@server" if match[1] == "server" else "@clients",
        "The placements are written `@CLIENTS` and `@SERVER`.",
    ),
    (r"\b(float|int)\b", r"\g<1>32", "A dtype says its number of bits, as in `float32`."),
    (rf"({_DTYPE})\((none|[?\d-]+),?\)", r"\1[\2]", _SHAPE),
    (r"\[\]", "[?]", "One number has no brackets, and a vector of any size has `[?]`."),
    (r"\[(?:none|-1|[a-z:*]|\.\.\.|\?),?\]", "[?]", "A size that may vary is written `[?]`."),
    (r":", "=", "A field's name and its type are joined by `=`, as in `<x=int32>`."),
    (r";", ",", "Fields are separated by commas."),
    (r",(?=[>})\]])", "", "No comma follows the last field."),
    (r"\(([^,=]*)\)", r"\1", "Leave out the round brackets."),
    (r"\((.*)\)", r"<\1>", _STRUCT),
    (r"(?<!\w)\[(.*)\]", r"<\1>", _STRUCT),
    (r"\{\{([^<>]*[,=][^<>]*)\}\}", r"{<\1>}", _STRUCT),
    (r"\{([^<>{}]*[,=][^<>{}]*)\}(?=@clients)", r"{<\1>}", _STRUCT),
    (r"^\{([^<>]*[,=][^<>]*)\}$", r"<\1>", _STRUCT),
    (r"^([^<>]*@[^<>]*,[^<>]*)$", r"<\1>", _STRUCT),
    (r"\{([^{}@]*)(@\w+)\}", r"{\1}\2", "The placement follows the braces: `{int32}@CLIENTS`."),
)
_UNREADABLE = (
    "Check its spelling, and that each bracket is closed. Types look like `int32[?]@SERVER` and "
    "`{<x=int32,y=bool>}@CLIENTS`."
)


def mend(text: str) -> tuple[str, list[str]]:
    """The type that `text` means, in lower case and without spaces, and a hint for each slip."""
    meant, hints = "".join(text.split()).lower(), []
    for pattern, replacement, hint in _SLIPS:
        before, meant = meant, re.sub(pattern, replacement, meant)
        if meant != before and hint not in hints:
            hints.append(hint)
    return meant, hints if _is_a_type(meant) else [*hints, _UNREADABLE]


def _is_a_type(text: str) -> bool:
    """Replaces each type by `T`, from the inside out. It checks the form and not the sense."""
    text, count = re.subn(rf"\b{_DTYPE}\b(?:\[[?\d]+(?:,[?\d]+)*\])?", "T", text)
    field = r"(?:[a-z_]\w*=)?T"
    placed = r"(?:T|\{T\})@(?:server|clients)\b"
    while count:
        text, count = re.subn(rf"T\*|{placed}|<{field}(?:,{field})*>|\{{T\}}(?!@)", "T", text)
    return text == "T"
