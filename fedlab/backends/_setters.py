"""Each `create_..._context` has a twin, `set_..._context`, that makes its result the default."""

import inspect
import re
from collections.abc import Callable
from typing import ParamSpec

from fedlab.language.context_stack import Context, set_default_context

P = ParamSpec("P")


def setter(create: Callable[P, Context]) -> Callable[P, None]:
    def set_context(*args: P.args, **kwargs: P.kwargs) -> None:
        set_default_context(create(*args, **kwargs))

    set_context.__name__ = set_context.__qualname__ = create.__name__.replace("create_", "set_")
    summary = f"Calls `{create.__name__}`, and makes that context the default one."
    arguments = re.findall(r"\n\nArgs:(?:\n .*)+", inspect.getdoc(create) or "")
    set_context.__doc__ = "".join([summary, *arguments])
    set_context.__signature__ = inspect.signature(create).replace(return_annotation=None)  # type: ignore[attr-defined]
    return set_context
