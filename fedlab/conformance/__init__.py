"""Checks that an executor or a context gives programs the meaning that fedlab's own do."""

from fedlab.conformance.cases import FEATURES
from fedlab.conformance.runner import ConformanceError, Report, check_context, check_executor

__all__ = [
    "FEATURES",
    "ConformanceError",
    "Report",
    "check_context",
    "check_executor",
]
