"""Each planted fault is the first finding, and a healthy run has none."""

import itertools
import subprocess
import sys

import numpy as np
import pytest

import fedlab as fl
from tests.diagnosis.planting import PARTITIONS, clients, diagnosed, gist, train

every_partition = pytest.mark.parametrize("partition", PARTITIONS)


def wrong(y, share):
    rng = np.random.default_rng(1)
    return np.where(rng.random(len(y)) < share, (y + rng.integers(1, 10, len(y))) % 10, y)


IN_THE_DATA = {
    "pixels up to 255": lambda x, y: (x * 255, y),
    "divided twice": lambda x, y: (x / 255, y),
    "flipped": lambda x, y: (x, 9 - y),
    "shifted": lambda x, y: (x, (y + 1) % 10),
    "all wrong": lambda x, y: (x, wrong(y, 1)),
    "40% wrong": lambda x, y: (x, wrong(y, 0.4)),
}


@every_partition
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rounds": 1},
        {"rounds": 2},
        {"rounds": 30, "cohort": 3, "rate": lambda round: 0.5},
        {"rate": lambda round: 0.005},
        {"rate": lambda round: 0.4 * 0.5**round},
        {"reported": ["update"]},
        {"reported": ["metrics"]},
        {"reported": []},
    ],
    ids=lambda options: "-".join(options),
)
def test_a_healthy_run_has_no_finding(partition, options):
    assert gist(train(clients(partition), **options)) == []


@pytest.mark.parametrize("count", [1, 2, 3])
def test_nor_has_one_with_very_few_clients(count):
    assert gist(train(clients("dirichlet", count), 4)) == []


def findable(*faults):
    """With two classes each, a client that opposes another looks like its victim."""
    pairs = itertools.product(PARTITIONS, faults)
    return [pair for pair in pairs if pair not in [("shards", "flipped"), ("shards", -1)]]


@pytest.mark.parametrize(("partition", "fault"), findable(*IN_THE_DATA))
def test_a_client_with_bad_data_comes_first(partition, fault):
    data = clients(partition)
    data[3] = IN_THE_DATA[fault](*data[3])
    assert gist(train(data))[0] == ("outlier", 1, (3,))


@pytest.mark.parametrize(("partition", "by"), findable(10, -1, 0.01))
def test_a_scaled_update_comes_first(partition, by):
    trace = train(clients(partition), factor=lambda client, *_: by if client == 3 else 1)
    assert gist(trace)[0] == ("outlier", 1, (3,))


@pytest.mark.parametrize("by", [30, -1])
def test_a_fault_that_begins_late_has_its_round(by):
    trace = train(clients(), 14, factor=lambda c, round, _: by if c == 3 and round >= 7 else 1)
    assert gist(trace)[0] == ("outlier", 7, (3,))


def test_two_culprits_are_both_named():
    data = clients()
    data[3], data[6] = IN_THE_DATA["shifted"](*data[3]), IN_THE_DATA["all wrong"](*data[6])
    assert {finding.clients for finding in diagnosed(train(data))} == {(3,), (6,)}


@every_partition
def test_duplicates(partition):
    data = clients(partition)
    assert gist(train(data | {7: data[2]})) == [("duplicate", 1, (2, 7))]


@pytest.mark.parametrize("count", [2, 5])
def test_a_split_that_gave_every_client_the_same_rows(count):
    x, y = clients()[0]
    data = dict.fromkeys(range(count), (x[:16], y[:16]))
    assert gist(train(data, 3)) == [("duplicate", 1, tuple(data))]


def test_an_outlier_comes_before_the_divergence_that_it_causes():
    trace = train(clients(), factor=lambda c, round, _: -2000 if (c, round) == (3, 5) else 1)
    assert gist(trace)[:2] == [("outlier", 5, (3,)), ("divergence", 6, ())]
    assert "follow from the first finding" in trace.diagnose()[1].evidence


def test_a_nan_has_its_round_client_and_layer_and_its_victims_are_not_listed():
    trace = train(clients(), factor=lambda *at: np.nan if at == (4, 6, "bias") else 1)
    assert gist(trace) == [("nonfinite", 6, (4,))]
    assert trace.diagnose()[0].layers == ("bias",)


def test_divergence_has_the_round_where_it_began():
    assert gist(train(clients(), rate=lambda round: 0.2 if round < 5 else 200)) == [
        ("divergence", 5, ())
    ]


@pytest.mark.parametrize(
    ("options", "round", "words"),
    [
        ({"rate": lambda round: 0.2 * (round < 5)}, 5, "exactly zero"),
        ({"rate": lambda round: 1e-6}, 1, "higher learning rate"),
        ({"server_rate": 0}, 1, "server's weights are the same"),
        ({"factor": lambda _, round, layer: round < 4 or layer == "bias"}, 4, "changes kernel"),
    ],
)
def test_stalled(options, round, words):
    trace = train(clients(), **options)
    assert gist(trace) == [("stalled", round, ())]
    assert words in trace.diagnose()[0].evidence


def test_a_client_that_sends_zeros():
    assert gist(train(clients(), factor=lambda client, *_: client != 3)) == [("stalled", 1, (3,))]


def test_clients_that_are_empty_always_fail_or_are_never_drawn():
    data = clients()
    data[1] = data[1][0][:0], data[1][1][:0]
    trace = train(data, 20, cohort=8, fails=lambda client, round: client == 2, never=[5])
    found = {finding.kind: finding.clients for finding in diagnosed(trace)}
    assert found == {"empty": (1,), "failing": (2,), "unsampled": (5,)}


def test_scattered_failures_of_another_framework_are_one_finding():
    trace = train(clients(), fails=lambda client, round: (client + 3 * round) % 7 == 0)
    assert [finding.kind for finding in diagnosed(trace)] == ["failing"]


def test_clients_that_luck_left_out_get_a_note_and_no_finding():
    findings = train(clients(count=30), 3, cohort=5).diagnose()
    assert not findings and "no round happened to draw" in repr(findings)


def test_updates_alone_show_a_wrong_sign_and_losses_alone_show_wrong_labels():
    trace = train(clients(), factor=lambda c, *_: -1 if c == 3 else 1, reported=["update"])
    assert gist(trace) == [("outlier", 1, (3,))]
    assert "No client has a loss" in repr(trace.diagnose())
    data = clients()
    trace = train(data | {3: IN_THE_DATA["shifted"](*data[3])}, reported=["metrics"])
    assert gist(trace) == [("outlier", 1, (3,))]
    assert "updates were not compared" in repr(trace.diagnose())


def test_a_file_gives_the_same_findings_without_tensorflow(tmp_path):
    path, data = tmp_path / "run.fedtrace", clients()
    trace = train(data | {7: data[2]}, factor=lambda c, *_: -1 if c == 3 else 1, path=path)
    assert len(diagnosed(fl.load_trace(path))) == 2
    code = (
        "import sys, fedlab; print(fedlab.load_trace(sys.argv[1]).diagnose());"
        "assert 'tensorflow' not in sys.modules"
    )
    printed = subprocess.check_output([sys.executable, "-c", code, path], text=True)
    assert printed.splitlines() == repr(trace.diagnose()).splitlines()


def test_it_displays_itself_and_a_clients_words_stay_text():
    findings = train(clients(), fails=lambda client, round: client == 2).diagnose()
    text, html = repr(findings), findings._repr_html_()
    assert text.startswith("1 finding in rounds 1 to 10 of train, with 10 clients.")
    assert "1. failing from round 1: client 2" in text and f"Next: {findings[0].next}" in text
    assert "&lt;b&gt;battery" in html and "<b>" not in html
    assert repr(train(clients(), 2).diagnose()).startswith("No findings in rounds 1 to 2")
