"""Fills the HTML templates. Whatever goes in is escaped, unless it is itself a filled template."""

import functools
from typing import Any

import markupsafe

from fedlab.views import words


def _finalize(value: Any) -> Any:
    return words.printable(value) if type(value) is str else value


@functools.cache
def _environment() -> Any:
    import jinja2  # A program that shows nothing starts sooner without it.

    return jinja2.Environment(
        loader=jinja2.PackageLoader("fedlab.views"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_finalize,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def fill(template: str, **values: Any) -> markupsafe.Markup:
    return markupsafe.Markup(_environment().get_template(template).render(values))
