import numpy as np
import pytest

import fedlab as fl
from tests.support import regression

PICTURES = ("tree", "placements", "calls", "timeline", "server_view")


def fed_avg(builder, rounds, scale=lambda client, round: 1.0):
    """Changes its one model in place, as a PyTorch loop does."""
    weights = regression.first_weights()
    for round in range(1, rounds + 1):
        builder.begin_round(weights, population=range(6))
        results = [regression.train(weights, c, scale(c, round)) for c in range(6)]
        for client, (new, loss) in enumerate(results):
            examples = regression.examples_of(client)
            builder.add_client(client, weights=new, examples=examples, metrics={"loss": loss})
        for name, array in weights.items():
            array[...] = np.mean([new[name] for new, _ in results], 0)
        builder.end(weights)
    return builder.trace


def one_round(received, **clients):
    builder = fl.TraceBuilder()
    builder.begin_round(received)
    for label, sent in clients.items():
        builder.add_client(label, **sent)
    builder.end(received)
    return builder.trace


def test_each_round_is_in_the_file_as_soon_as_it_ends(tmp_path):
    with fl.TraceBuilder(tmp_path / "run.fedtrace") as builder:
        live = fed_avg(builder, 3)
        assert fl.load_trace(tmp_path / "run.fedtrace").metrics().equals(live.metrics())
    trace = fl.load_trace(tmp_path / "run.fedtrace")
    assert trace.diff(live) is None
    first = regression.first_weights()
    np.testing.assert_equal(trace.server_value("weights", round=1), first)
    new, loss = regression.train(first, 4)
    np.testing.assert_equal(trace.client_values("train_client", field="update", round=1)[4], new)
    row = trace.metrics().iloc[4]
    assert (row.examples, row.loss) == (34, loss)
    assert row.update_norm == pytest.approx(np.linalg.norm(np.concatenate([*new.values()])))


def test_diagnose_passes_a_healthy_run_and_finds_where_a_nan_began():
    assert not fed_avg(fl.TraceBuilder(), 10).diagnose()
    trace = fed_avg(fl.TraceBuilder(), 6, lambda *at: np.nan if at == (2, 4) else 1.0)
    found, first = trace.diagnose()[0], trace.first_nonfinite()
    assert (found.kind, found.round, found.clients) == ("nonfinite", 4, (2,))
    assert (first.round, first.client, first.step) == (4, 2, "train_client")
    assert "replay" not in repr(first) + repr(trace.diagnose())
    assert "not known: it did not run on fedlab" in repr(first)


@pytest.mark.filterwarnings("error")
def test_a_failed_client_does_not_hide_an_update_that_points_the_other_way():
    builder = fl.TraceBuilder()
    builder.begin_round([np.zeros(2)])
    builder.add_failure("ann", "gone")
    for client, size in {"bo": 0.9, "cy": 1.0, "di": -1.0, "ed": 1.2}.items():
        builder.add_client(client, update=[[size, 0.0]])
    builder.end([np.ones(2)])
    assert builder.trace.outliers().distance.head(1).to_dict() == {"di": pytest.approx(1.95)}


def test_every_picture_is_drawn_and_none_invents_executors():
    builder = fl.TraceBuilder()
    builder.begin_evaluation([np.zeros(2)])
    builder.end(metrics={"loss": 1.0})
    builder.begin_round([np.zeros(2)])
    builder.add_client("ann", weights=[np.ones(2)])
    builder.add_failure("bo", TimeoutError("too slow"))
    builder.end([np.ones(2)])
    trace = builder.trace
    for name in ("evaluate_at_server", "train"):
        texts = {view: getattr(trace, view)(computation=name).text for view in PICTURES}
        assert "no executors: it did not run on fedlab" in " ".join(texts["tree"].split())
    assert "bo" in texts["placements"] and "after round 0" in repr(trace)
    assert trace.heatmap("train_client").svg and trace.first_nonfinite() is None
    with pytest.raises(fl.MissingValueError, match="did not run on fedlab"):
        trace.replay("train_client", "ann")


def test_a_second_training_counts_on_with_its_evaluations():
    builder = fl.TraceBuilder()
    for at, round in enumerate([1, 2, 1]):
        builder.begin_round([[0.0]], round=round)
        builder.add_client("ann", update=[[1.0]])
        builder.end([[1.0]])
        builder.begin_evaluation([[1.0]])
        builder.add_client("ann", metrics={"loss": at})
        builder.end()
    assert builder.trace.metrics().set_index("round").test_loss.to_dict() == {1: 0, 2: 1, 3: 2}
    assert builder.trace.client_values("test_client", field="metrics.loss", round=3) == {"ann": 2}


def test_what_a_client_left_out_is_not_filled_in():
    trace = one_round(
        {"w": np.zeros(2)},
        ann={"update": {"w": [3.0, 4.0]}, "metrics": {"loss": 1.0, "f1": [0.5, 0.7], "gpu": 1}},
        bo={"update": {"w": [0.0, 1.0]}, "metrics": {"loss": 2.0, "gpu": "none"}, "examples": 3},
    )
    values = trace.client_values("train_client")
    assert repr(values["ann"]["examples"]) == repr(values["bo"]["metrics"]["f1"]) == "<unreported>"
    assert trace.metrics().update_norm.tolist() == [5, 1] and trace.first_nonfinite() is None
    assert trace.runs[0].summary.pooled == {}  # A mean over examples needs ann's too.


@pytest.mark.parametrize(
    "sent",
    [[np.ones(3)], [np.ones(2), np.ones(2)], [np.ones(2, np.int8)], [b"trees"], {"w": np.ones(2)}],
    ids=["shape", "count", "quantized", "bytes", "names"],
)
def test_weights_that_do_not_fit_are_kept_and_give_no_update(sent):
    with pytest.warns(UserWarning, match="Client 'bo' has no update"):
        trace = one_round([np.zeros(2)], ann={"weights": [np.ones(2)]}, bo={"weights": sent})
    assert "update_norm" not in trace.metrics()
    assert "nonfinite" not in [finding.kind for finding in trace.diagnose()]
    [kept, *_] = sent.values() if isinstance(sent, dict) else sent
    field = "weights.w" if isinstance(sent, dict) else "weights[0]"
    np.testing.assert_equal(trace.client_values("train_client", field=field)["bo"], kept)


def test_a_pytorch_model_goes_by_its_names_and_its_statistics_are_told_apart():
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.BatchNorm1d(2))
    builder = fl.TraceBuilder()
    builder.begin_round(model.state_dict())
    loss = model(torch.eye(2)).sum()
    builder.add_client("ann", weights=model.state_dict(), metrics={"loss": loss})
    builder.end(model.state_dict())
    layers = builder.trace.runs[0].summary.layers
    assert [one.name for one in layers if one.is_trainable] == list(dict(model.named_parameters()))
    field = "weights.1.num_batches_tracked"
    assert builder.trace.client_values("train_client", field=field) == {"ann": 1}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("pack", [dict, lambda model: list(model.values())], ids=["dict", "list"])
def test_a_count_of_batches_is_no_part_of_an_update(pack):
    def model(step, batches):
        return pack({"a": np.full(3, step), "count": np.array(batches), "b": np.full(1, step)})

    steps = {"ann": (0.1, 900), "bo": (0.11, 10), "cy": (0.12, 20), "di": (-0.5, 30)}
    trace = one_round(model(0.0, 0.0), **{c: {"weights": model(*s)} for c, s in steps.items()})
    assert trace.metrics().update_norm.tolist() == pytest.approx([0.2, 0.22, 0.24, 1])
    assert trace.outliers().norm.head(1).to_dict() == {"di": pytest.approx(1)}
    assert trace.first_nonfinite() is None


def test_diagnose_tells_of_each_failure_once():
    builder = fl.TraceBuilder()
    for round in range(1, 7):
        for begin, weights in (builder.begin_round, [[0.0]]), (builder.begin_evaluation, None):
            begin([[0.0]])
            failing = {"ann", "bo" * (round == 2)} if weights else {"cy" * (round == 4)}
            for client in "ann", "bo", "cy", "di":
                if client in failing:
                    builder.add_failure(client, OSError(f"{client}'s disk"))
                else:
                    builder.add_client(client, metrics={"loss": 1 / round})
            builder.end(weights)
    trace = builder.trace
    once, always = (found for found in trace.diagnose() if found.kind == "failing")
    assert (once.round, once.clients, always.clients) == (2, ("bo", "cy"), ("ann",))
    assert "OSError: bo's disk" in once.evidence and "failed" in str(eval(once.next))


def test_outliers_says_so_if_every_client_failed():
    builder = fl.TraceBuilder()
    builder.begin_round([[0.0]])
    builder.add_failure("ann", "No data.")
    builder.end([[0.0]])
    with pytest.raises(ValueError, match=r"Every client failed in round 1.*No data"):
        builder.trace.outliers()


def test_an_error_in_the_loop_keeps_the_round_so_far(tmp_path):
    with pytest.raises(ZeroDivisionError), fl.TraceBuilder(tmp_path / "run.fedtrace") as builder:
        builder.begin_round([[0.0]], round=40)
        builder.add_client("ann", weights=[[2.0]])
        raise ZeroDivisionError("no examples")
    trace = fl.load_trace(tmp_path / "run.fedtrace")
    assert (trace.runs[0].round, trace.runs[0].error) == (40, "ZeroDivisionError: no examples")
    assert trace.client_values("train_client", field="update")["ann"][0] == 2


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b: b.begin_round([]), "Round 1 has not ended"),
        (lambda b: b.add_client("ann"), "added twice"),
        (lambda b: b.add_client(["bo"]), "`client` must be a label"),
        (lambda b: b.add_client("bo", weights=np.ones(2)), r"pass \[array\]"),
        (lambda b: b.add_client("bo", weights=[None]), r"`weights\[0\]` must be"),
        (lambda b: b.add_client("bo", weights=[], update=[]), "not both"),
        (lambda b: b.add_client("bo", examples=-1), "`examples` must be"),
        (lambda b: b.add_client("bo", metrics=0.5), "`metrics` must be a dict"),
        (lambda b: b.add_client("bo", metrics={1: 0.5}), "must be names"),
        (lambda b: b.end(), "new model"),
    ],
)
def test_a_mistake_is_named_and_loses_nothing(mistake, message):
    builder = fl.TraceBuilder()
    builder.begin_round([np.zeros(2)])
    builder.add_client("ann", weights=[np.ones(2)])
    with pytest.raises((TypeError, ValueError, RuntimeError), match=message):
        mistake(builder)
    builder.end([np.ones(2)])
    assert builder.trace.runs[0].clients == ("ann",)
