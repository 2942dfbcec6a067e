"""`%fedlab` and `%%fedlab_trace`."""

import argparse
import contextlib
import inspect
import keyword
import os
import re
import shlex
from collections.abc import Callable, Iterator
from typing import Any, NoReturn

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand
from IPython.display import display

from fedlab import contexts, traces
from fedlab.graphs import quiet
from fedlab.language import context_stack
from fedlab.language.context_stack import Context
from fedlab.language.errors import short_tracebacks
from fedlab.notebook.cells import AwaitMagic, await_cell, awaits, run_cell
from fedlab.records.log import RunLog
from fedlab.runtime.contexts import ClosableContext
from fedlab.tracing import sessions
from fedlab.workers.addresses import find_token

_CONTEXTS: dict[str, tuple[Callable[..., ClosableContext], str]] = {
    "local": (contexts.local, "threads of this kernel"),
    "debug": (contexts.thread_debug, "one thread, client after client"),
    "localhost": (contexts.localhost, "worker processes on this machine"),
    "remote": (contexts.localhost, "the workers at --address, or with none as localhost"),
    "ray": (contexts.ray, "workers that Ray hosts"),
    "sizing": (contexts.sizing, "local, counting the tensors that clients get and give"),
    "test": (contexts.test, "local, simulating the secure operators"),
    "reference": (contexts.reference, "a direct interpreter, with no executors"),
    "xla": (contexts.xla, "local, compiled by XLA"),
    "iree": (contexts.iree, "local, compiled by IREE"),
}
_OF_HISTORY = ("max_bytes", "max_disk_bytes", "stop_at_nonfinite")
_USAGE = f"%fedlab [{' | '.join(_CONTEXTS)} | NAME] [options]"


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. Usage: {_USAGE}; see %fedlab --help")


def _byte_count(text: str) -> int:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([KMGT])(i?)B?|B?)", text, re.IGNORECASE)
    if not found:
        raise argparse.ArgumentTypeError(f"must be a size such as 512MiB or 2GB, got {text!r}")
    power = " KMGT".index((found[2] or " ").upper())
    return int(float(found[1]) * (1024 if found[3] else 1000) ** power)


_COUNT: dict[str, Any] = {"type": int}
_SEVERAL: dict[str, Any] = {"nargs": "+", "action": "extend"}
_OPTIONS_WITH_VALUES: tuple[tuple[str, str, dict[str, Any], str], ...] = (
    ("default-num-clients", "N", _COUNT, "the number of clients if no argument sets it"),
    ("max-fanout", "N", _COUNT, "the most clients or groups that one aggregator takes"),
    ("clients-per-thread", "N", _COUNT, "how many clients share a leaf executor"),
    ("workers", "N", _COUNT, "remote, ray: how many to start (2)"),
    ("aggregators", "N", _COUNT, "remote: how many processes to put above the workers"),
    ("timeout", "N", {"type": float}, "remote, ray: seconds to wait for a lost worker (60)"),
    ("rpc-mode", "MODE", {"type": str.upper}, "remote: REQUEST_REPLY or STREAMING"),
    ("max-value-bytes", "SIZE", {"type": _byte_count}, "remote, ray: the largest value to send"),
    ("data-backend", "MODULE:OBJECT", _SEVERAL, "remote, ray: one for all workers, or one each"),
    ("address", "HOST:PORT", _SEVERAL, "remote: running workers; ray: a cluster"),
    ("token-file", "FILE", _SEVERAL, "with --address: one for all, or one each ($FEDLAB_TOKEN)"),
    ("tls-roots", "FILE", {}, "with --address: the CA certificates of the workers"),
)


def _parser() -> _Parser:
    parser = _Parser(
        prog="%fedlab",
        usage=_USAGE.replace("%", "%%"),
        description="Chooses where computations run. Alone, it shows the current context.\n\n"
        + "".join(f"  {name:<11}{text}\n" for name, (_, text) in _CONTEXTS.items())
        + "  NAME       a variable that holds a context of your own",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
        allow_abbrev=False,
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument("context", nargs="?", default=None, help=argparse.SUPPRESS)
    for name, metavar, how, text in _OPTIONS_WITH_VALUES:
        parser.add_argument(f"--{name}", metavar=metavar, help=text, **how)
        if "-" in name:  # Also as it is spelled in Python.
            parser.add_argument(f"--{name.replace('-', '_')}", help=argparse.SUPPRESS, **how)
    parser.add_argument(
        "--same-data", action="store_true", help="with --address: all workers hold the same data"
    )
    parser.add_argument(
        "--caching", action="store_true", help="local: reuse equal values and calls"
    )
    parser.add_argument(
        "--eager", action="store_true", help="debug: run your functions as plain Python"
    )
    parser.add_argument(
        "--stop-at-nonfinite", action="store_true", help="raise at the first NaN or Inf"
    )
    parser.add_argument(
        "--max-bytes", type=_byte_count, metavar="SIZE", help="the history's memory limit (256MiB)"
    )
    parser.add_argument(
        "--max-disk-bytes", type=_byte_count, metavar="SIZE", help="its limit on disk (16GiB)"
    )
    parser.add_argument("-h", "--help", action="store_true", help="show this text")
    return parser


def _split(line: str) -> list[str]:
    """As a shell does, but on Windows a backslash is a part of a path."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split = True
    lexer.escape = lexer.escape.replace(os.sep, "")
    return list(lexer)


def _connect(address: Any, token_file: str | list[str] | None = None, **options: Any) -> Any:
    """A token is read from a file, because what a cell says is saved with the notebook."""
    files = [token_file] if isinstance(token_file, str) else token_file or []
    tokens = [find_token(file) for file in files]
    token = tokens[0] if len(tokens) == 1 else tokens or None
    return contexts.remote(address, token=token, **options)


def _make(kind: str, options: dict[str, Any], parser: _Parser) -> ClosableContext:
    make, _ = _CONTEXTS[kind]
    known = set(inspect.signature(make).parameters)
    if kind == "remote" and "address" in options:
        kind, make = "remote --address", _connect
        known = {"address", "token_file", *inspect.signature(contexts.remote).parameters}
    for option, value in options.items():
        if option not in known:
            parser.error(f"--{option.replace('_', '-')} is not an option of {kind}")
        if isinstance(value, list) and len(value) == 1:
            options[option] = value[0]
    try:
        return make(**options)
    except (TypeError, ValueError, OSError) as error:
        parser.error(str(error).rstrip("."))
    except ImportError as error:
        raise UsageError(str(error)) from None


@magics_class
class FedlabMagics(Magics):
    _context: ClosableContext | None = None

    @line_magic
    def fedlab(self, line: str) -> Any:
        parser = _parser()
        try:
            options = vars(parser.parse_args(_split(line)))
        except ValueError as error:
            parser.error(str(error))
        kind = options.pop("context")
        if options.pop("help", False):
            return print(parser.format_help(), end="")
        if kind is None:
            if options:
                parser.error("options need a context, as in %fedlab local --max-fanout 4")
            return context_stack.get_context_stack().current
        try:
            history = RunLog(**{name: options.pop(name) for name in _OF_HISTORY if name in options})
        except ValueError as error:
            parser.error(str(error).rstrip("."))
        with short_tracebacks():
            if kind in _CONTEXTS:
                # Made first, so that the old context stays if the new one cannot start.
                self._switch_to(_make(kind, options, parser), owned=True)
            else:
                self._switch_to(self._users_own(kind, options, parser), owned=False)
        sessions.set_history(history)
        return None

    fedlab.__doc__ = _parser().format_help()

    def _users_own(self, name: str, options: dict[str, Any], parser: _Parser) -> Context:
        context = self.shell.user_ns.get(name)  # type: ignore[union-attr]
        if not isinstance(context, Context):
            parser.error(f"{name!r} is not a kind of context, or a variable that holds a context")
        if options:
            parser.error(f"{name} is an existing context, so it takes no options")
        if getattr(context, "is_closed", False):
            parser.error(f"{name} is closed")
        return context

    def _switch_to(self, context: Any, owned: bool) -> None:
        """A context that this magic made is closed when it is replaced; the user's is not."""
        context_stack.set_default_context(context)
        if context is not self._context:
            previous, self._context = self._context, context if owned else None
            if previous:
                previous.close()

    @no_var_expand
    @cell_magic
    def fedlab_trace(self, line: str, cell: str) -> Any:
        """usage: %%fedlab_trace [name]

        Runs the cell, shows its result, and draws what the runtime did, also if the cell raises.
        With a name, the trace is stored in that variable, for name.tree() and so on.
        The cell may use `await`.
        """
        name = line.partition("#")[0].strip()
        if name in ("-h", "--help"):
            return print(inspect.getdoc(FedlabMagics.fedlab_trace))
        if name and (not name.isidentifier() or keyword.iskeyword(name)):
            raise UsageError(f"{name!r} is not a valid variable name. Usage: %%fedlab_trace [name]")
        if awaits(self.shell, cell):
            return self._await_traced(name, cell)  # `AwaitMagic` has put `await` before this call.
        with short_tracebacks(), self._traced(name):
            run_cell(self.shell, cell)
        return None

    async def _await_traced(self, name: str, cell: str) -> None:
        with short_tracebacks(), self._traced(name):
            await await_cell(self.shell, cell)

    @contextlib.contextmanager
    def _traced(self, name: str) -> Iterator[None]:
        shell: Any = self.shell
        limits = (sessions.history() or RunLog()).budget
        with traces.trace(max_bytes=limits.total, max_disk_bytes=limits.disk) as trace:
            try:
                yield
            finally:
                if name:
                    shell.user_ns[name] = trace
                display(trace)


def load(shell: Any) -> None:
    quiet.whoever_imports_tensorflow()
    shell.register_magics(FedlabMagics)
    shell.input_transformers_post.append(AwaitMagic(shell, "fedlab_trace"))
    if sessions.history() is None:
        sessions.set_history(RunLog())


def unload(shell: Any) -> None:
    magics = shell.magics_manager.registry.pop(FedlabMagics.__name__)
    del shell.magics_manager.magics["line"]["fedlab"]
    del shell.magics_manager.magics["cell"]["fedlab_trace"]
    transformers = shell.input_transformers_post
    transformers[:] = [each for each in transformers if not isinstance(each, AwaitMagic)]
    if magics._context:
        magics._switch_to(None, owned=False)
    sessions.set_history(None)
