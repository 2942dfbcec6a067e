"""The conformance kit's cases, with their TensorFlow code staged once for all contexts.

Staging and loading graphs take most of a case's time, and do not depend on the context.
"""

import collections
import inspect
from unittest import mock

import fedlab as fl
from fedlab.conformance import runner

_staged = {}


def run_case(case, unsupported=()):
    """Fails with the case's own error, unless it passes or is rightly refused."""
    define, uses = fl.tf_computation, collections.Counter()

    def define_once(*arguments):
        if not inspect.isfunction(arguments[0]):  # Only types, as for a decorator.
            return lambda function: define_once(function, *arguments)
        code = arguments[0].__code__
        uses[code] += 1  # The same code may be defined again, with another closure.
        key = case.name, code, uses[code]
        if key not in _staged:
            _staged[key] = define(*arguments)
        return _staged[key]

    with mock.patch.object(fl, "tf_computation", define_once):
        try:
            report = runner.run_cases([case], unsupported)
        except fl.conformance.ConformanceError as error:
            raise error.report.failed[case.name] from None
    assert [*report.passed, *report.refused] == [case.name]


def named(*names):
    by_name = {case.name: case for case in runner.CASES}
    return [by_name[name] for name in names]
