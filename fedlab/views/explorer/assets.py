"""The page's script and style, each as one text, since a widget and a report can load no others."""

import functools
import re
from pathlib import Path

from fedlab.views import theme

_FOLDER = Path(__file__).with_name("page")
_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(\w+)\.js";\n', re.M)


@functools.cache
def script(entry: str) -> str:
    """A module, after those that it imports. They share one scope, so their names must differ."""
    texts: dict[str, str] = {}

    def add(name: str) -> None:
        text = (_FOLDER / f"{name}.js").read_text("utf-8")
        for imported in _IMPORT.findall(text):
            if imported not in texts:
                add(imported)
        texts[name] = re.sub(r"^export (?!default)", "", _IMPORT.sub("", text), flags=re.M)

    add(entry)
    return "\n".join(texts.values())


@functools.cache
def style() -> str:
    return _palette() + "".join(path.read_text("utf-8") for path in sorted(_FOLDER.glob("*.css")))


def _palette() -> str:
    """A variable for each colour of the pictures, with a dark twin, and rules that repaint SVG."""
    paper = "#14171b"
    colours = {
        "paper": (theme.PAPER, paper),
        "ink": (theme.INK, "#eceff3"),
        "muted": (theme.MUTED, "#aab3be"),
        "grid": (theme.GRID, "#39414b"),
    }
    for tone in (*theme.PLACEMENTS, theme.FAILED):
        for use, share, base in [
            ("line", 80, "white"),
            ("ink", 40, "white"),
            ("fill", 32, paper),
            ("wash", 12, paper),
        ]:
            dark = f"color-mix(in srgb, {tone.line} {share}%, {base})"
            colours[f"{tone.name}-{use}"] = getattr(tone, use), dark
    variables = "".join(
        f"--fl-{name}: light-dark({light}, {dark});" for name, (light, dark) in colours.items()
    )
    # Graphviz writes a colour as an attribute, and Matplotlib as a style.
    rules = [
        f':where(.fedlab-paper [{paint}="{light}"]) {{ {paint}: var(--fl-{name}); }}\n'
        f'.fedlab-chart [style*="{paint}: {light}"] {{ {paint}: var(--fl-{name}) !important; }}\n'
        for name, (light, _) in colours.items()
        for paint in ("fill", "stroke")
    ]
    return f".fedlab-explorer {{ {variables} }}\n" + "".join(rules)
