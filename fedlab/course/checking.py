"""Runs an exercise's judge on an answer, apart from what the notebook is doing."""

import inspect
import traceback

import fedlab as fl
from fedlab.course import exercises
from fedlab.course.judging import Mistake, expect_kind
from fedlab.course.verdict import Verdict
from fedlab.language import source
from fedlab.language.errors import ComputationError, short_tracebacks
from fedlab.records.log import RunLog
from fedlab.tracing import sessions


@short_tracebacks()
def check(exercise: str, /, *answer: object) -> Verdict:
    """Checks your answer to an exercise of the course, and gives a hint if it is wrong.

    A wrong answer raises no error, so the notebook keeps running. The check uses its own context,
    and its calls are recorded only in the verdict's `trace`.

    Args:
        exercise: The name of the exercise, as the notebook gives it.
        *answer: What the exercise asks for.

    Returns:
        The verdict, which a notebook shows.

    Example:
        >>> import fedlab as fl
        >>> fl.course.check("backends/count_distinct", ...)
        Not yet. Put your answer in the place of `...`.
    """
    judge = exercises.find(exercise)
    wanted = inspect.signature(judge).parameters
    if len(answer) != len(wanted):
        raise TypeError(f"Call it as check({exercise!r}, {', '.join(wanted)}).")
    log = RunLog()
    trace = fl.Trace(log)
    if any(part is Ellipsis for part in answer):
        return Verdict(exercise, False, "Put your answer in the place of `...`.", trace)
    try:
        for part, parameter in zip(answer, wanted.values(), strict=True):
            expect_kind(part, parameter.annotation)
        with fl.contexts.local(), sessions.recording(log, alone=True):
            return Verdict(exercise, True, judge(*answer), trace)
    except Mistake as mistake:
        return Verdict(exercise, False, str(mistake), trace, mistake.evidence)
    except Exception as error:
        return Verdict(exercise, False, _describe(error), trace)


def _describe(error: Exception) -> str:
    text = f"Trying your answer raised `{type(error).__name__}`: {error}"
    if isinstance(error, ComputationError):
        return text  # It cites the line already.
    places = [
        (frame.f_code.co_filename, line) for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    own = [place for place in places if _is_the_students(place[0])]
    return f"{text}\nAt {source.line_at(*own[-1]).quote()}" if own else text


def _is_the_students(path: str) -> bool:
    is_judge = path.startswith(source.EXERCISES)
    return not (is_judge or source.is_library(path) or source.is_installed(path))
