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
from fedlab.runtime.local_stacks import local_executor_factory


@dataclasses.dataclass
class Report:
    """The cases that passed; and those that were refused or failed, each with its error."""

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
    """Some cases failed. `report.failed` has each one's error, with its traceback."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def run_cases(cases: Iterable[Case], unsupported: Collection[str]) -> Report:
    if unknown := set(unsupported) - FEATURES:
        raise ValueError(f"{min(unknown)!r} is no feature. They are {', '.join(sorted(FEATURES))}.")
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
    """Runs every case in a blocking context, and raises `ConformanceError` if any fails.

    A case that needs an `unsupported` feature may be refused, with a `TypeError`, a `ValueError`
    or a `NotImplementedError`. It may never give a wrong result.
    """
    with get_context_stack().install(context):
        return run_cases(CASES, unsupported)


@short_tracebacks()
def check_executor(
    make_executor: Callable[[], Executor], *, unsupported: Collection[str] = ()
) -> Report:
    """Checks the leaves that `make_executor()` makes: alone, and then in whole stacks.

    A `SequenceExecutor` runs the sequence operators for them. The rest is as for `check_context`.
    """
    if not callable(make_executor):
        raise TypeError(f"Expected a function that makes a new executor, not {make_executor!r}.")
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
