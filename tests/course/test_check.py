import re
import sys

import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.course import check, require

READINGS = fl.type_at_clients(np.float32)


@fl.tf_computation(np.float32)
def to_celsius(fahrenheit):
    return (fahrenheit - 32) * 5 / 9


@fl.federated_computation(READINGS)
def warmest(readings):
    return fl.federated_max(fl.federated_map(to_celsius, readings))


def failing_with(text):
    @fl.tf_computation(np.float32)
    def refuse(x):
        with tf.control_dependencies([tf.Assert(x < 0, [text])]):
            return tf.identity(x)

    return fl.federated_computation(
        lambda x: fl.federated_max(fl.federated_map(refuse, x)), READINGS
    )


def test_a_right_answer_is_true_and_keeps_its_calls():
    verdict = check("first/warmest", warmest)
    assert verdict and verdict.passed and verdict.exercise == "first/warmest"
    assert repr(verdict).startswith("✓ Right. ")
    assert verdict.trace.client_values("to_celsius", round=2) == pytest.approx({0: -20, 1: -10})


@pytest.mark.parametrize(
    ("answer", "hint"),
    [
        (..., "Put your answer"),
        (30.0, "without calling it"),
        (lambda readings: 30.0, "Keep the decorator"),
        (fl.federated_computation(lambda x: fl.federated_max(x)), "Give the decorator the type"),
        (to_celsius, "should take `{float32}@CLIENTS`"),
        (fl.federated_computation(lambda x: x, READINGS), "should give `float32@SERVER`"),
        (failing_with("too warm"), "too warm"),
    ],
)
def test_a_wrong_answer_gets_a_hint_and_raises_nothing(answer, hint):
    verdict = check("first/warmest", answer)
    assert not verdict and hint in verdict.message
    assert repr(verdict).startswith("Not yet. ")


def test_an_error_is_cited_at_the_students_line_and_never_at_the_judges():
    def clip(update, clip_norm):
        return update / clip_norm

    assert check("privacy/clip", clip).message.endswith(": return update / clip_norm")
    assert "\nAt " not in check("privacy/clip", lambda: None).message


def test_a_case_to_debug_cites_the_line_of_its_own_program():
    run = check("clinic/bad_records", lambda trace: None).trace.runs[0]
    assert "tf.gather(" in run.error and "check(" not in run.error


def test_each_check_gets_the_same_case_whatever_an_answer_does_to_it():
    def careless(trace):
        for delta in trace.client_values("train", round=1).values():
            delta *= 0

    first = check("clinic/poisoner", lambda trace: None).trace.client_table("train")
    check("clinic/poisoner", careless)
    again = check("clinic/poisoner", lambda trace: None).trace
    assert len(again.runs) == 20 and again.client_table("train").equals(first)
    assert all(delta.any() for delta in again.client_values("train", round=1).values())


def test_a_students_text_stays_text():
    html = check("first/warmest", failing_with("<img src=x> `<b>`"))._repr_html_()
    assert "&lt;img src=x&gt;" in html and "<code>&lt;b&gt;</code>" in html
    assert "<img" not in html and "<b>" not in html


def test_a_check_leaves_the_notebooks_traces_alone():
    with fl.contexts.local(), fl.trace() as trace:
        warmest({"ann": 68.0})
        assert check("first/warmest", warmest)
        assert fl.last_trace().client_values("to_celsius") == pytest.approx({"ann": 20})
    assert len(trace.runs) == 1


def test_a_check_is_not_swayed_by_the_notebooks_context():
    closed = fl.contexts.local()
    closed.close()
    with fl.framework.get_context_stack().install(closed):
        with pytest.raises(RuntimeError, match="closed"):
            warmest([68.0])
        assert check("first/warmest", warmest)


def test_a_check_that_is_called_wrongly_says_how_to_call_it():
    with pytest.raises(ValueError, match="Did you mean 'first/warmest'"):
        check("first/warmst", warmest)
    with pytest.raises(TypeError, match="Name the exercise first"):
        check(warmest)
    with pytest.raises(TypeError, match=r"check\('first/warmest', answer\)"):
        check("first/warmest")


def test_require_names_all_that_is_missing_in_one_command(monkeypatch):
    require("numpy")
    for module in ("sklearn", "iree", "iree.runtime"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError) as caught:
        require("numpy", "sklearn", "iree.runtime")
    assert "pip install scikit-learn iree-base-compiler iree-base-runtime" in str(caught.value)
    assert '".[lab,iree]"' in str(caught.value) and "numpy" not in str(caught.value)


def test_the_evidence_that_rows_left_agrees_with_the_verdict():
    days = fl.TensorType(np.float32, [None])

    @fl.tf_computation(days)
    def copy(readings):
        return readings

    answer = fl.federated_computation(lambda x: fl.federated_map(copy, x), fl.type_at_clients(days))
    verdict = check("first/frosty_days", answer)
    assert verdict.message.startswith(
        "Your rows left the client, in `copy`, which was handed back to the caller. "
        "With ten times the rows, cy sent 160 bytes in place of 16."
    )
    html = verdict._repr_html_()
    assert "Never left" not in html
    assert re.findall(r"<td>(\d+)</td>", html)[-4:] == ["4", "16", "40", "160"]


def test_a_check_does_not_warn_about_its_own_file(recwarn):
    gaps = {"na_values": ["unknown"], "missing": {"Dose": "drop", "Falls": 0}}
    assert check(
        "data/load", lambda path: fl.datasets.from_csv(path, "Clinic", totals="drop", **gaps)
    )
    assert not recwarn
