"""Classes for algorithms that keep a state from round to round."""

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
