"""What gRPC's statuses mean between a driver and a worker."""

import contextlib
from collections.abc import Iterator

import grpc

from fedlab.language.errors import RetryableError, WorkerError
from fedlab.tracing.recorder import describe_error
from fedlab.wire.limits import TooLargeError

Status = grpc.StatusCode

_MOST_DETAILS = 2000  # Bytes. They travel escaped in a header, of which gRPC takes 8 KiB.
_PASSED_ON = f"{RetryableError.__name__}: "


class StatusError(grpc.RpcError):
    """A status that did not come from gRPC itself, such as that of a request on a stream."""

    def __init__(self, code: Status, details: str) -> None:
        details = details.encode(errors="replace")[:_MOST_DETAILS].decode(errors="ignore")
        Exception.__init__(self, details)
        self._code, self._details = code, details

    def code(self) -> Status:
        return self._code

    def details(self) -> str:
        return self._details


class LostError(StatusError, RetryableError):
    """A worker that is out of reach, with the reason in a sentence that names it."""

    def __init__(self, reason: str) -> None:
        super().__init__(Status.UNAVAILABLE, reason)


class TokenError(StatusError, WorkerError):
    def __init__(self, worker: str, has_token: bool) -> None:
        problem = "refused the token that it was sent" if has_token else "needs a token"
        advice = "Pass the worker's token as `token`."
        super().__init__(Status.UNAUTHENTICATED, f"{worker} {problem}. {advice}")


def refusal_for(error: BaseException) -> StatusError:
    """How a worker answers a request that failed with `error`."""
    if isinstance(error, TooLargeError | MemoryError):
        code = Status.RESOURCE_EXHAUSTED
    elif isinstance(error, TypeError | ValueError | LookupError):
        code = Status.INVALID_ARGUMENT
    elif isinstance(error, RetryableError):
        return StatusError(Status.UNAVAILABLE, f"{_PASSED_ON}{error}")
    else:
        code = Status.INTERNAL
    return StatusError(code, " ".join([describe_error(error), *getattr(error, "__notes__", ())]))


def code_of(error: BaseException) -> Status | None:
    return error.code() if hasattr(error, "code") else None  # `RpcError` itself has none.


def details_of(error: BaseException) -> str:
    return (error.details() if hasattr(error, "details") else None) or ""


def is_loss(error: BaseException) -> bool:
    """A server that stops cancels its calls, and one that dies may leave them with no status."""
    code = code_of(error)
    is_cut = code == Status.UNKNOWN and "Stream removed" in details_of(error)
    return is_cut or code in (Status.UNAVAILABLE, Status.CANCELLED)


def lost_connection(worker: str) -> LostError:
    return LostError(f"The connection to {worker} was lost.")


@contextlib.contextmanager
def explained(worker: str) -> Iterator[None]:
    """A lost worker becomes a `RetryableError`. Other statuses pass, with the worker's name."""
    try:
        yield
    except (LostError, TokenError) as error:
        kind = RetryableError if isinstance(error, LostError) else WorkerError
        raise kind(str(error)) from None
    except grpc.RpcError as error:
        code, details = code_of(error), details_of(error)
        if code == Status.UNAVAILABLE and details.startswith(_PASSED_ON):
            raise RetryableError(f"On {worker}: {details.removeprefix(_PASSED_ON)}") from None
        if code == Status.UNAVAILABLE:
            raise RetryableError(str(lost_connection(worker))) from None
        if code == Status.FAILED_PRECONDITION:
            raise RetryableError(f"The values on {worker} were lost.") from None
        error.add_note(f"The request was for {worker}.")
        raise
