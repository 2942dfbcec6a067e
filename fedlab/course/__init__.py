"""Checks for the course's notebooks: of your answers, and of the packages that they need."""

from fedlab.course.checking import check
from fedlab.course.verdict import Verdict
from fedlab.language.errors import short_tracebacks
from fedlab.language.support import extras

__all__ = ["Verdict", "check", "require"]


@short_tracebacks()
def require(*modules: str) -> None:
    """Checks that the packages that a notebook needs are installed.

    Args:
        *modules: The names under which they are imported, such as `"sklearn"`.

    Raises:
        ImportError: One is missing. The message says what to install.

    Example:
        >>> import fedlab as fl
        >>> fl.course.require("numpy", "pandas")
    """
    extras.require_all(modules, "This notebook")
