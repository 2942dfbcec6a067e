"""Runs the body of a cell magic as IPython would have run the cell."""

import ast
import functools
from typing import Any

from IPython.core.displayhook import DisplayHook


def run_cell(shell: Any, cell: str) -> None:
    """Shows the last expression's value, and lets an error pass.

    `shell.run_cell` would print an error and swallow it, and the notebook would run on.
    """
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
        try:
            exec(shell.compile(tree, file, mode), shell.user_global_ns, shell.user_ns)
        except Exception as error:
            _start_traceback_in_cell(shell, error)
            raise


def _start_traceback_in_cell(shell: Any, error: Any) -> None:
    """IPython would begin with its call of the magic, which quotes the whole cell on one line."""
    inside = error.__traceback__.tb_next
    render = functools.partial(shell.InteractiveTB.structured_traceback, tb_offset=0)
    vars(error).setdefault(
        "_render_traceback_", functools.partial(render, type(error), error, inside)
    )
