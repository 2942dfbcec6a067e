"""What the templates raise. Each is a `TypeError`."""

from fedlab.frontend.templates import (
    AggregationNotFederatedError,
    AggregationPlacementError,
    TemplateInitFnParamNotEmptyError,
    TemplateNextFnNumArgsError,
    TemplateNotMeasuredProcessOutputError,
    TemplateStateNotAssignableError,
)

__all__ = [
    "AggregationNotFederatedError",
    "AggregationPlacementError",
    "TemplateInitFnParamNotEmptyError",
    "TemplateNextFnNumArgsError",
    "TemplateNotMeasuredProcessOutputError",
    "TemplateStateNotAssignableError",
]
