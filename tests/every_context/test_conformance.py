import pytest

import fedlab as fl
from fedlab.conformance import runner
from fedlab.conformance.cases import CASES

COMPILED = {"datasets", "endless", "strings", "tables", "variables"}
UNSUPPORTED = {"xla": COMPILED, "iree": COMPILED | {"random", "asserts"}}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, context_name, shared_contexts):
    with fl.framework.get_context_stack().install(shared_contexts(context_name)):
        try:
            report = runner.run_cases([case], UNSUPPORTED.get(context_name, ()))
        except fl.conformance.ConformanceError as error:
            raise error.report.failed[case.name] from None
    assert [*report.passed, *report.refused] == [case.name]
