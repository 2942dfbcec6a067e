"""What the notebooks of the course call: a check for each exercise, and one for their extras."""

from fedlab.course.checking import check
from fedlab.course.verdict import Verdict
from fedlab.language import extras
from fedlab.language.errors import short_tracebacks

__all__ = ["Verdict", "check", "require"]


@short_tracebacks()
def require(*modules: str) -> None:
    """Raises an `ImportError` that says what to install, unless all of `modules` are installed."""
    extras.require_all(modules, "This notebook")
