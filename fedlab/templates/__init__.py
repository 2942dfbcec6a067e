"""Shapes that federated algorithms share."""

from fedlab.frontend.templates import (
    AggregationProcess,
    IterativeProcess,
    MeasuredProcess,
    MeasuredProcessOutput,
)
from fedlab.templates import errors

__all__ = [
    "AggregationProcess",
    "IterativeProcess",
    "MeasuredProcess",
    "MeasuredProcessOutput",
    "errors",
]
