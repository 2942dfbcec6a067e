import dataclasses

from fedlab.views.summary import MAX_ROWS, summary


def rounds(run, count):
    return [dataclasses.replace(run, round=number) for number in range(1, count + 1)]


def test_no_calls():
    empty = summary([])
    assert "empty" in empty.text and empty.text in empty._repr_html_()


def test_one_call_has_a_row_a_picture_and_a_hint(call):
    run = call("three")
    shown = summary([run])
    row = shown.text.splitlines()[1].split()
    assert row[:5] == ["one_round", "1", "local()", "3", str(len(run.events))]
    html = shown._repr_html_()
    assert html.count("<img") == 1 and ".explore()" in html


def test_many_rounds_are_one_row_and_the_failed_one_is_drawn(call):
    runs = rounds(call("three"), 2000)
    runs[39] = dataclasses.replace(call("failed"), round=40)
    text = summary(runs).text
    assert text.splitlines()[1].startswith("✗ one_round  1–2,000")
    assert "Placements of one_round, round 40" in text
    assert ".explore(round=40)" in text


def test_many_computations_are_cut_short(call):
    runs = [dataclasses.replace(call("three"), computation=number) for number in range(2000)]
    html = summary(runs)._repr_html_()
    assert html.count("<tr>") == MAX_ROWS + 1
    assert f"{2000 - MAX_ROWS:,} earlier calls" in html


def test_it_says_what_was_dropped(call):
    run = call("three")
    shown = summary([dataclasses.replace(run, events=[]), run], dropped_runs=5)
    assert f"dropped 5 whole calls and {len(run.events)} events" in shown._repr_html_()
