"""What the other clients returned when some failed, on its way up to the observer.

Each executor that passes a `ClientError` on may wrap this in a value of its own.
"""

import weakref
from typing import Any

from fedlab.language.errors import ClientError

_by_error: weakref.WeakKeyDictionary[BaseException, Any] = weakref.WeakKeyDictionary()


def attach(error: ClientError, results: Any) -> ClientError:
    _by_error[error] = results
    return error


def take(error: BaseException) -> Any:
    """None if there are none. The error no longer keeps them alive."""
    return _by_error.pop(error, None) if isinstance(error, ClientError) else None
