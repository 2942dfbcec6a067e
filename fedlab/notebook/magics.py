"""`%fedlab` and `%%fedlab_trace`."""

import argparse
import inspect
import keyword
import shlex
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand
from IPython.display import display

from fedlab import contexts, traces
from fedlab.language import context_stack
from fedlab.language.errors import short_tracebacks
from fedlab.notebook.cells import run_cell
from fedlab.records.log import RunLog
from fedlab.runtime.contexts import ExecutionContext
from fedlab.tracing import sessions

_CONTEXTS = {"local": contexts.local, "debug": contexts.thread_debug, "remote": contexts.localhost}
_USAGE = "%fedlab [local | debug | remote] [options]"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. Usage: {_USAGE}; see %fedlab --help")


def _parser() -> _Parser:
    parser = _Parser(
        prog="%fedlab",
        usage=_USAGE.replace("%", "%%"),
        description="Chooses where computations run. Alone, it shows the current context.",
        add_help=False,
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument(
        "context",
        nargs="?",
        default=None,
        choices=list(_CONTEXTS),
        help="local: threads of this kernel; debug: one thread, client after client; "
        "remote: worker processes on this machine",
    )
    for name, kind, text in (
        ("default-num-clients", int, "how many clients there are when no argument says"),
        ("max-fanout", int, "the most clients or groups that one aggregator takes"),
        ("clients-per-thread", int, "how many clients share a leaf executor"),
        ("workers", int, "remote: how many processes to start (2)"),
        ("timeout", float, "remote: for how many seconds to try again after losing workers (60)"),
    ):
        parser.add_argument(f"--{name}", type=kind, metavar="N", help=text)
        if "-" in name:  # Also as it is spelled in Python.
            parser.add_argument(f"--{name.replace('-', '_')}", type=kind, help=argparse.SUPPRESS)
    parser.add_argument("-h", "--help", action="store_true", help="show this text")
    return parser


@magics_class
class FedlabMagics(Magics):
    _context: ExecutionContext | None = None

    @line_magic
    def fedlab(self, line: str) -> Any:
        parser = _parser()
        try:
            options = vars(parser.parse_args(shlex.split(line, comments=True)))
        except ValueError as error:
            parser.error(str(error))
        kind = options.pop("context")
        if options.pop("help", False):
            return print(parser.format_help(), end="")
        if kind is None:
            if options:
                parser.error("name the context that the options are for")
            return context_stack.get_context_stack().current
        for option in ("workers", "timeout"):
            if option in options and kind != "remote":
                parser.error(f"--{option} is an option of remote, not of {kind}")
        with short_tracebacks():
            try:
                # Made first, so that the old context stays if the new one cannot start.
                context = _CONTEXTS[kind](**options)
            except (TypeError, ValueError) as error:
                parser.error(str(error).rstrip("."))
        self._switch_to(context)
        sessions.set_history(RunLog())
        return None

    fedlab.__doc__ = _parser().format_help()

    def _switch_to(self, context: ExecutionContext | None) -> None:
        context_stack.set_default_context(context)
        previous, self._context = self._context, context
        if previous:
            previous.close()

    @no_var_expand
    @cell_magic
    def fedlab_trace(self, line: str, cell: str) -> None:
        """usage: %%fedlab_trace [name]

        Runs the cell, shows its result, and draws what the runtime did, also if the cell raises.
        With a name, the trace is bound to it, for name.tree(), name.calls() and so on.
        """
        name = line.partition("#")[0].strip()
        if name in ("-h", "--help"):
            return print(inspect.getdoc(FedlabMagics.fedlab_trace))
        if name and (not name.isidentifier() or keyword.iskeyword(name)):
            raise UsageError(f"{name!r} is no variable name. Usage: %%fedlab_trace [name]")
        shell: Any = self.shell
        with short_tracebacks(), traces.trace() as trace:
            try:
                run_cell(shell, cell)
            finally:
                if name:
                    shell.user_ns[name] = trace
                display(trace)
        return None


def load(shell: Any) -> None:
    shell.register_magics(FedlabMagics)
    if sessions.history() is None:
        sessions.set_history(RunLog())


def unload(shell: Any) -> None:
    magics = shell.magics_manager.registry.pop(FedlabMagics.__name__)
    del shell.magics_manager.magics["line"]["fedlab"]
    del shell.magics_manager.magics["cell"]["fedlab_trace"]
    if magics._context:
        magics._switch_to(None)
    sessions.set_history(None)
