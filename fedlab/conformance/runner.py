"""Runs the cases, and reports."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable
from typing import Any

from fedlab.compiler.native_form import transform_to_native_form
from fedlab.conformance import operators, programs, tensorflow_code  # noqa: F401 (they add cases)
from fedlab.conformance.cases import CASES, FEATURES, Case
from fedlab.conformance.leaves import LEAF_CASES
from fedlab.executors.loop_thread import LoopThread
from fedlab.kernel.base import Executor
from fedlab.language.context_stack import Context, get_context_stack
from fedlab.language.errors import short_tracebacks
from fedlab.runtime.contexts import ExecutionContext
from fedlab.runtime.stacks.local_stacks import local_executor_factory


@dataclasses.dataclass
class Report:
    """The outcome of a conformance check.

    Attributes:
        passed: The names of the cases that passed.
        refused: The error of each case that was refused because it needs an unsupported feature.
        failed: The error of each case that failed.
    """

    passed: list[str] = dataclasses.field(default_factory=list)
    refused: dict[str, Exception] = dataclasses.field(default_factory=dict)
    failed: dict[str, Exception] = dataclasses.field(default_factory=dict)

    def __repr__(self) -> str:
        counts = (
            f"{len(self.passed)} passed, {len(self.refused)} refused, {len(self.failed)} failed"
        )
        refusals = (f"  refused {name}: {error}" for name, error in self.refused.items())
        failures = (
            f"  {name}: {type(error).__name__}: {error}" for name, error in self.failed.items()
        )
        return "\n".join([f"Conformance: {counts}", *failures, *refusals])


class ConformanceError(AssertionError):
    """Some cases of a conformance check failed.

    Args:
        report: The `Report`. Its `failed` has the error of each case, with its traceback.
    """

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def run_cases(cases: Iterable[Case], unsupported: Collection[str]) -> Report:
    if unknown := set(unsupported) - FEATURES:
        raise ValueError(
            f"`unsupported` must hold only names from {', '.join(sorted(FEATURES))}; "
            f"got {min(unknown)!r}."
        )
    report = Report()
    for case in cases:
        try:
            case.run()
            report.passed.append(case.name)
        except Exception as error:
            is_refusal = isinstance(error, TypeError | ValueError | NotImplementedError)
            excused = is_refusal and not case.needs.isdisjoint(unsupported)
            (report.refused if excused else report.failed)[case.name] = error
    if report.failed:
        raise ConformanceError(report)
    return report


@short_tracebacks()
def check_context(context: Context, *, unsupported: Collection[str] = ()) -> Report:
    """Checks that a context gives the right results for fedlab's test programs.

    Args:
        context: A context whose calls return results, and not coroutines. It stays open.
        unsupported: Names from `FEATURES`. A case that needs one of them may raise `TypeError`,
            `ValueError` or `NotImplementedError`. It must still not give a wrong result.

    Returns:
        The report, if no case failed.

    Raises:
        ConformanceError: A case failed.

    Example:
        >>> import fedlab as fl
        >>> with fl.contexts.local() as context:  # doctest: +SKIP
        ...     print(fl.conformance.check_context(context))
    """
    with get_context_stack().install(context):
        return run_cases(CASES, unsupported)


@short_tracebacks()
def check_executor(
    make_executor: Callable[[], Executor], *, unsupported: Collection[str] = ()
) -> Report:
    """Checks a leaf executor that you wrote: first alone, and then in whole stacks.

    A `SequenceExecutor` runs the sequence operators for it.

    Args:
        make_executor: A function with no parameter that returns a new executor, or the class.
        unsupported: As for `check_context`.

    Returns:
        The report, if no case failed.

    Raises:
        ConformanceError: A case failed.

    Example:
        >>> import fedlab as fl
        >>> print(fl.conformance.check_executor(fl.framework.EagerTFExecutor))  # doctest: +SKIP
    """
    if not callable(make_executor):
        raise TypeError(
            f"`make_executor` must be a function that makes an executor, got {make_executor!r}."
        )
    thread = LoopThread("fedlab-conformance")  # The caller may be inside an event loop.

    def alone(check: Callable[[Executor], Any]) -> None:
        executor = make_executor()
        try:
            thread.submit(check(executor)).result()
        finally:
            executor.close()

    by_hand = [Case(c.__name__, frozenset(), functools.partial(alone, c)) for c in LEAF_CASES]
    factory = local_executor_factory(
        support_sequence_ops=True, leaf_executor_fn=lambda _: make_executor()
    )
    try:
        with ExecutionContext(factory, transform_to_native_form):
            return run_cases([*by_hand, *CASES], {*unsupported, "endless"})
    finally:
        thread.close()
