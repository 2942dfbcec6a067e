import pytest

import fedlab as fl
from fedlab.conformance import cases, runner
from fedlab.framework import EagerTFExecutor, TracingExecutor
from tests.support.conformance import named


class ReversesStructs(EagerTFExecutor):
    async def create_selection(self, source, index):
        return await super().create_selection(source, -1 - index)


class RefusesStrings(EagerTFExecutor):
    async def create_call(self, fn, arg=None):
        if "string" in str(fn.type_signature):
            raise TypeError("no strings")
        return await super().create_call(fn, arg)


def test_a_good_leaf_passes(monkeypatch):
    """An example in docs/executors.md runs every case on a leaf."""
    kept = named(
        "a_map_over_an_endless_sequence_is_lazy",
        "results_come_back_in_the_users_containers",
        "a_list_of_uneven_batches_is_a_dataset",
        "one_error_names_every_client_that_failed",
    )
    monkeypatch.setattr(runner, "CASES", kept)
    report = fl.conformance.check_executor(lambda: TracingExecutor(EagerTFExecutor()))
    assert list(report.refused) == ["a_map_over_an_endless_sequence_is_lazy"]
    assert len(report.passed) == len(kept) + 3


@pytest.fixture
def few_cases(monkeypatch):
    kept = [case for case in cases.CASES if case.name.startswith(("strings", "results"))]
    monkeypatch.setattr(runner, "CASES", kept)


def test_a_wrong_result_fails_whatever_is_unsupported(few_cases):
    with pytest.raises(fl.conformance.ConformanceError, match="structs_are_made_and_selected_from"):
        fl.conformance.check_executor(ReversesStructs, unsupported=fl.conformance.FEATURES)


def test_a_refusal_passes_only_if_it_is_declared(few_cases):
    with pytest.raises(fl.conformance.ConformanceError, match=r"1 failed\n.*no strings"):
        fl.conformance.check_executor(RefusesStrings)
    report = fl.conformance.check_executor(RefusesStrings, unsupported=["strings"])
    assert list(report.refused) == ["strings_keep_every_byte"]
    assert "\n  refused strings_keep_every_byte: " in str(report)
    with (
        fl.contexts.reference() as context,
        pytest.raises(ValueError, match=r"`unsupported` must .* got 'string'"),
    ):
        fl.conformance.check_context(context, unsupported=["string"])


@pytest.mark.parametrize(
    ("actual", "expected"),
    [
        (1, 2),
        ([1], (1,)),
        ({"a": 1}, {"b": 1}),
        ([1, 2], [1]),
        (1.001, 1.0),
        (b"a", b"a\0"),
        ([1], 1),
    ],
)
def test_the_kits_comparison_can_fail(actual, expected):
    with pytest.raises(AssertionError):
        cases.expect(actual, expected)
