import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.templates import (
    AggregationProcess,
    IterativeProcess,
    MeasuredProcess,
    MeasuredProcessOutput,
    errors,
)
from tests.support.programs import INTS

STATE = fl.type_at_server(tf.int32)
start = fl.federated_computation(lambda: fl.federated_value(0, fl.SERVER))


def step(body, *types):
    return fl.federated_computation(body, *types or (STATE, INTS))


def test_an_aggregation_process_runs():
    def body(state, value):
        summed = fl.federated_sum(value)
        return MeasuredProcessOutput(state + summed, summed, fl.federated_value((), fl.SERVER))

    process = AggregationProcess(start, step(body))
    output = process.next(process.next(process.initialize(), [1, 2]).state, [4])
    assert (output.state, output.result, output.measurements) == (7, 4, ())
    assert (process.state_type, process.is_weighted) == (STATE, False)


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: IterativeProcess(lambda: 0, step(lambda s, v: s)), TypeError),
        (
            lambda: IterativeProcess(step(lambda s, v: s), step(lambda s, v: s)),
            errors.TemplateInitFnParamNotEmptyError,
        ),
        (
            lambda: IterativeProcess(start, step(lambda v: v, INTS)),
            errors.TemplateStateNotAssignableError,
        ),
        (
            lambda: IterativeProcess(start, step(lambda s, v: (v, s))),
            errors.TemplateStateNotAssignableError,
        ),
        (
            lambda: MeasuredProcess(start, step(lambda s, v: (s, s, s))),
            errors.TemplateNotMeasuredProcessOutputError,
        ),
        (
            lambda: AggregationProcess(
                start, step(lambda s: MeasuredProcessOutput(s, s, s), STATE)
            ),
            errors.TemplateNextFnNumArgsError,
        ),
        (
            lambda: AggregationProcess(start, step(lambda s, v: MeasuredProcessOutput(s, v, s))),
            errors.AggregationPlacementError,
        ),
        (
            lambda: AggregationProcess(start, step(lambda s, v: MeasuredProcessOutput(s, s, ()))),
            errors.AggregationNotFederatedError,
        ),
    ],
)
def test_a_process_that_does_not_fit_its_template_is_refused(make, error):
    with pytest.raises(TypeError) as caught:
        make()
    assert type(caught.value) is error
