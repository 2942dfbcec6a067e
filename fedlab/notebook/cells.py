"""Runs the body of a cell magic as IPython would have run the cell."""

import ast
import functools
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

from IPython.core.displayhook import DisplayHook


def run_cell(shell: Any, cell: str) -> None:
    """Shows the last expression's value, and lets an error pass.

    `shell.run_cell` would print an error and swallow it, and the notebook would run on.
    """
    for code in list(_compiled(shell, cell)):
        with _TracebackFromCell(shell):
            exec(code, shell.user_global_ns, shell.user_ns)


async def await_cell(shell: Any, cell: str) -> None:
    """`run_cell`, for a cell that `awaits`."""
    for code in list(_compiled(shell, cell)):
        with _TracebackFromCell(shell):
            outcome = eval(code, shell.user_global_ns, shell.user_ns)
            if code.co_flags & inspect.CO_COROUTINE:
                await outcome


def _compiled(shell: Any, cell: str) -> Iterator[CodeType]:
    lines = cell.splitlines()
    blank = next((index for index, line in enumerate(lines) if line.strip()), 0)
    # Lines keep the numbers that the user sees, on which the magic itself is the first.
    code = "\n" * (1 + blank) + shell.transform_cell(cell)
    file = shell.compile.cache(code, shell.displayhook.prompt_count, raw_code=code)
    try:
        statements = shell.transform_ast(shell.compile.ast_parse(code, file)).body
    except SyntaxError as error:
        raise error.with_traceback(None) from None
    shown = []
    ends_in_expression = bool(statements) and isinstance(statements[-1], ast.Expr)
    if ends_in_expression and not DisplayHook.semicolon_at_end_of_expression(code):
        shown = [statements.pop()]
    for tree, mode in ((ast.Module(statements, []), "exec"), (ast.Interactive(shown), "single")):
        with shell.compile.extra_flags(ast.PyCF_ALLOW_TOP_LEVEL_AWAIT * shell.autoawait):
            yield shell.compile(tree, file, mode)


def awaits(shell: Any, cell: str) -> bool:
    """Whether the cell has `await`, `async for` or `async with` outside any function."""
    return shell.should_run_async(cell, transformed_cell=shell.transform_cell(cell))


class AwaitMagic:
    """An input transformer that puts `await` before a cell magic whose body awaits.

    IPython never awaits a magic, and the body has to run on the kernel's own event loop.
    """

    def __init__(self, shell: Any, magic: str) -> None:
        self._shell = shell
        self._start = f"get_ipython().run_cell_magic({magic!r}, "

    def __call__(self, lines: list[str]) -> list[str]:
        if len(lines) != 1 or not lines[0].startswith(self._start):
            return lines
        match ast.parse(lines[0]).body:
            case [ast.Expr(ast.Call(args=[_, _, ast.Constant(str(cell))]))]:
                return ["await " * awaits(self._shell, cell) + lines[0]]
        return lines


class _TracebackFromCell:
    """IPython would begin with its call of the magic, which quotes the whole cell on one line."""

    def __init__(self, shell: Any) -> None:
        self._render = functools.partial(shell.InteractiveTB.structured_traceback, tb_offset=0)

    def __enter__(self) -> None:
        return None

    def __exit__(self, kind: Any, error: BaseException | None, traceback: Any) -> None:
        if error is not None:  # Also the interrupt that the Stop button sends.
            render = functools.partial(self._render, kind, error, traceback.tb_next)
            vars(error).setdefault("_render_traceback_", render)
