import dataclasses

import fedlab as fl
from fedlab.records.captured import evidence
from fedlab.views.reprs.summary import MAX_ROWS, Summary


def rounds(run, count):
    return [dataclasses.replace(run, round=number) for number in range(1, count + 1)]


def test_no_calls():
    empty = Summary([])
    assert "empty" in empty.text and empty.text in empty._repr_html_()


def test_one_call_has_a_row_a_picture_and_a_hint(call):
    run = call("three")
    shown = Summary([run])
    row = shown.text.splitlines()[1].split()
    assert row[:5] == ["one_round", "1", "local()", "3", str(len(run.events))]
    html = shown._repr_html_()
    assert html.count("<img") == 1 and ".explore()" in html


def test_many_rounds_are_one_row_and_the_failed_one_is_drawn(call):
    runs = rounds(call("three"), 2000)
    runs[39] = dataclasses.replace(call("failed"), round=40)
    text = Summary(runs).text
    assert text.splitlines()[1].startswith("✗ one_round  1–2,000")
    assert "Placements of one_round, round 40" in text
    assert ".explore(round=40)" in text


def test_many_computations_are_cut_short(call):
    runs = [dataclasses.replace(call("three"), computation=number) for number in range(2000)]
    html = Summary(runs)._repr_html_()
    assert html.count("<tr>") == MAX_ROWS + 1
    assert f"{2000 - MAX_ROWS:,} earlier calls" in html


def test_it_says_what_was_dropped(call):
    run = call("three")
    shown = Summary([dataclasses.replace(run, events=[]), run], dropped_runs=5)
    assert f"dropped 5 whole calls and {len(run.events)} events" in shown._repr_html_()
    bare = Summary([evidence.without_values(call("many_tensors"))]).text
    assert "dropped values of 1 call. Raise max_bytes" in bare


def test_a_nan_gets_a_line(programs, shared_contexts):
    with fl.framework.get_context_stack().install(shared_contexts("flat")), fl.trace() as trace:
        for reading in (1.0, float("inf")):
            programs["one_round"](0.0, {"ann": 1.0, "<b>\x1b": reading})
    line = r"First Inf: one_round, round 2, on client <b>\x1b, in argument readings."
    assert f"{line} See .first_nonfinite()." in repr(trace)
    assert "&lt;b&gt;" in trace._repr_html_() and "<b>" not in trace._repr_html_()
    assert ".timeline(), .server_view(), .heatmap('train')" in repr(trace)


def test_a_fault_in_drawing_leaves_the_rest(call, monkeypatch):
    monkeypatch.setattr("fedlab.views.reprs.summary.draw_placements", lambda run: 1 / 0)
    shown = Summary([call("failed")])
    for form in (shown.text, shown._repr_html_()):
        assert "round 1 failed" in form and "could not be drawn (ZeroDivisionError" in form
