"""The colours and fonts of every picture.

Blue and orange are Okabe and Ito's, which colour-blind readers can tell apart. A failure is
never shown by colour alone. Pictures bring their own white paper, so any page theme suits them.
"""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Tone:
    """One meaning's colour: as a `line`, as `ink` for text, as a `fill`, and as a faint `wash`."""

    name: str
    line: str
    ink: str
    fill: str
    wash: str


SERVER = Tone("server", "#0072b2", "#005689", "#cfe6f5", "#eef6fc")
CLIENTS = Tone("clients", "#e69f00", "#7d5200", "#fde5b4", "#fff8ea")
UNPLACED = Tone("unplaced", "#7b8490", "#3d444d", "#e4e7eb", "#f6f7f9")
FAILED = Tone("failed", "#b2182b", "#b2182b", "#fbdde0", "#fff3f4")
PLACEMENTS = (SERVER, CLIENTS, UNPLACED)

PAPER = "#ffffff"
INK = "#1b1f24"
MUTED = "#545d68"
GRID = "#d5d9df"

NAN = "#e3211c"
INFINITE = "#f9a8d4"

# Each list holds fonts of equal widths, since the kernel measures text and the browser draws it.
SANS = "Helvetica,Arial,Liberation Sans,sans-serif"
MONO = "Menlo,DejaVu Sans Mono,Liberation Mono,Courier New,monospace"

CROSS = "✗"


def tone_of(placement: str | None) -> Tone:
    return {"server": SERVER, "clients": CLIENTS}.get(placement or "", UNPLACED)
