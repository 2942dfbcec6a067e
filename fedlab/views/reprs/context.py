"""The card that a context shows as a cell's result."""

from collections.abc import Sequence

from fedlab.views import pages


def context_html(description: str, rows: Sequence[tuple[str, str]]) -> str:
    return str(pages.fill("context.html", description=description, rows=rows))
