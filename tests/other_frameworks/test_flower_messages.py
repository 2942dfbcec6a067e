"""Strategies of `flwr.serverapp.strategy`, on Flower's own grid and client apps."""

import random
import warnings
from pathlib import Path

import numpy as np
import pytest
from flwr.app import Array, ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.server.superlink.linkstate.utils import create_message_error_unavailable_res_message
from flwr.serverapp import strategy as strategies
from flwr.serverapp.exception import InconsistentMessageReplies
from flwr.serverapp.strategy import FedAvg

import fedlab as fl
import fedlab.flower
from fedlab.cli.main import main
from fedlab.flower.reasons import cause_in
from tests.support import regression

pytestmark = pytest.mark.filterwarnings("error:fedlab could not record")
EVERYONE = {"min_available_nodes": 5, "min_train_nodes": 5}
NO_TESTS = {**EVERYONE, "fraction_evaluate": 0.0}


def packed(weights):
    return ArrayRecord({name: Array(array) for name, array in weights.items()})


def unpacked(record):
    return {name: array.numpy() for name, array in record.items()}


def client_app(scale=lambda client, round: 1.0):
    app = ClientApp()

    @app.train()
    def train(message, context):
        client, round = (
            context.node_config["partition-id"],
            message.content["config"]["server-round"],
        )
        weights = unpacked(message.content["arrays"])
        new, loss = regression.train(weights, client, scale(client, round))
        metrics = {"train_loss": loss, "num-examples": regression.examples_of(client)}
        content = {"arrays": packed(new), "metrics": MetricRecord(metrics)}
        return Message(RecordDict(content), reply_to=message)

    @app.evaluate()
    def evaluate(message, context):
        client = context.node_config["partition-id"]
        _, loss = regression.train(unpacked(message.content["arrays"]), client)
        metrics = {"eval_loss": loss, "num-examples": 10, "partition-id": client}
        return Message(RecordDict({"metrics": MetricRecord(metrics)}), reply_to=message)

    return app


def distance(round, arrays):
    return MetricRecord({"loss": float(np.sum((arrays["kernel"].numpy() - regression.TRUTH) ** 2))})


def start(strategy, federation, rounds, **settings):
    return strategy.start(federation.grid, packed(regression.first_weights()), rounds, **settings)


@pytest.fixture
def path(tmp_path, federation):
    federation.app = client_app()
    return tmp_path / "run.fedtrace"


@pytest.fixture(scope="module")
def recorded(federation, tmp_path_factory):
    """Client 3 sends 30 times its update, and client 1 fails in round 2."""

    def scale(client, round):
        if (client, round) == (1, 2):
            raise MemoryError("<no room>")
        return 30.0 if client == 3 else 1.0

    federation.app, path = client_app(scale), tmp_path_factory.mktemp("flower") / "run.fedtrace"
    strategy = fedlab.flower.record(strategies.FedMedian(**EVERYONE), path)
    return path, start(strategy, federation, 4, evaluate_fn=distance)


def test_the_file_has_what_the_clients_sent_though_the_strategy_empties_it(recorded, federation):
    trace = fl.load_trace(recorded[0])
    before = trace.server_value("weights", round=3)
    sent = trace.client_values("train_client", round=3)
    for client, node in federation.nodes.items():
        weights, loss = regression.train(before, client, 30.0 if client == 3 else 1.0)
        np.testing.assert_equal(sent[node]["weights"], weights)
        np.testing.assert_equal(sent[node]["update"], {k: weights[k] - before[k] for k in before})
        assert sent[node]["metrics"] == {"train_loss": loss}
        assert sent[node]["examples"] == regression.examples_of(client)
    after = trace.server_value("aggregate", field="weights")
    np.testing.assert_equal(after, unpacked(recorded[1].arrays))


def test_metrics_agree_with_flowers_own(recorded, federation):
    trace, result = fl.load_trace(recorded[0]), recorded[1]
    table = trace.metrics()
    assert dict(zip(table["test_partition-id"], table.client, strict=True)) == federation.nodes
    for round, scores in result.evaluate_metrics_serverapp.items():
        assert trace.server_value("evaluate_at_server", round=round) == {"metrics": dict(scores)}
    for round, rows in table.groupby("round"):
        trained = rows.dropna(subset="loss")
        assert len(trained) == (4 if round == 2 else 5) and (trained.seconds > 0).all()
        loss = np.average(trained.loss, weights=trained.examples)
        assert loss == pytest.approx(result.train_metrics_clientapp[round]["train_loss"])
        tested = result.evaluate_metrics_clientapp[round]["eval_loss"]
        assert rows.test_loss.mean() == pytest.approx(tested)
        assert set(rows.server_test_loss) == {result.evaluate_metrics_serverapp[round]["loss"]}


def test_a_failed_client_is_named_and_sent_no_bytes(recorded, federation):
    trace, node = fl.load_trace(recorded[0]), federation.nodes[1]
    [failure] = [one for run in trace.runs for step in run.steps for one in step.failures]
    assert (failure.client, failure.message) == (node, "MemoryError: <no room>")
    assert node not in trace.client_values("train_client", round=2)
    traffic = trace.traffic(round=2, computation="FedMedian").set_index("client")
    assert set(traffic.bytes_down) == {7 * 8} and traffic.wire_bytes_up.isna().all()
    assert traffic.bytes_up[node] == 0 and set(traffic.bytes_up.drop(node)) == {9 * 8}


# As Flower 1.42 gave it under Ray 2.55, with shorter paths and fewer frames.
FROM_RAY = """<class 'ray.exceptions.RayTaskError(ClientAppException)'>:<'\x1b[36mray::\
ClientAppActor.run()\x1b[39m (pid=241, ip=127.0.0.1)
                  ^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^^
  File "/app/task.py", line 8, in fit
    return model(x)
           ^^^^^^^^
  File "/env/lib/site-packages/torch/nn/modules/linear.py", line 134, in forward
    return F.linear(input, self.weight, self.bias)
ValueError: bad batch

The above exception was the direct cause of the following exception:

\x1b[36mray::ClientAppActor.run()\x1b[39m (pid=241, ip=127.0.0.1)
  File "/env/lib/site-packages/flwr/simulation/ray_transport/ray_actor.py", line 65, in run
    raise ClientAppException(str(ex)) from ex
flwr.clientapp.client_app.ClientAppException:\x20
Exception ClientAppException occurred. Message: bad batch'>"""


def test_an_error_in_a_simulation_is_cut_down_to_its_cause_and_the_users_line():
    reason = FROM_RAY.replace("/env/lib/site-packages", str(Path(np.__file__).parents[1]))
    assert cause_in(reason) == "ValueError: bad batch (task.py, line 8)"
    assert cause_in("Error: Node Unavailable") == "Error: Node Unavailable"


def test_the_culprit_is_found(recorded, federation):
    trace = fl.load_trace(recorded[0])
    assert trace.outliers().index[0] == trace.outliers(round=2).index[0] == federation.nodes[3]
    first = trace.diagnose()[0]
    assert (first.kind, first.clients) == ("outlier", (federation.nodes[3],))


def test_fedlab_view_writes_a_page(recorded, tmp_path, capfd):
    main(["view", str(recorded[0]), "-o", str(tmp_path / "run.html"), "--no-open"])
    assert (tmp_path / "run.html").stat().st_size and not capfd.readouterr().err


def private():
    inner = FedAvg(**NO_TESTS)
    return strategies.DifferentialPrivacyServerSideFixedClipping(inner, 0.1, 0.01, 5)


@pytest.mark.parametrize(
    "make",
    [
        lambda: FedAvg(fraction_train=0.6, fraction_evaluate=0.4, min_available_nodes=5),
        lambda: strategies.FedAdam(**NO_TESTS),
        private,
    ],
    ids=["sampling", "with a state", "clipping in place"],
)
def test_results_are_those_of_the_bare_strategy(make, federation, path):
    results = []
    for strategy in (make(), fedlab.flower.record(make(), path)):
        random.seed(1), np.random.seed(1)
        results.append(unpacked(start(strategy, federation, 2).arrays))
    np.testing.assert_allclose(results[1]["kernel"], results[0]["kernel"], rtol=1e-9)
    assert fl.load_trace(path).metrics().update_norm.min() > 0.1  # As before any clipping.


def test_a_users_own_start_and_messages_are_recorded(federation, path):
    class Personal(FedAvg):
        def start(self, grid, evaluate_fn):
            self.result = super().start(
                grid, packed(regression.first_weights()), 1, 60, None, None, evaluate_fn
            )

        def configure_train(self, server_round, arrays, config, grid):
            for at, message in enumerate(
                super().configure_train(server_round, arrays, config, grid)
            ):
                own = packed({name: array + at for name, array in unpacked(arrays).items()})
                content = RecordDict({"arrays": own, "config": config})
                yield Message(content, message.metadata.dst_node_id, "train")

    strategy = Personal(**NO_TESTS)
    fedlab.flower.record(strategy, path).start(federation.grid, distance)
    trace = fl.load_trace(path)
    assert [run.name for run in trace.runs] == [
        "evaluate_at_server",
        "Personal",
        "evaluate_at_server",
    ]
    assert strategy.result.arrays
    received = trace.client_values("train_client", inputs=True, field="bias")
    assert sorted(bias.item() for bias in received.values()) == [0, 1, 2, 3, 4]
    for node, sent in trace.client_values("train_client").items():
        assert sent["update"]["bias"] == sent["weights"]["bias"] - received[node]


def test_nodes_that_are_gone_or_late_are_failures(federation, path):
    strategy = fedlab.flower.record(FedAvg(**NO_TESTS), path)
    arrays, grid = packed(regression.first_weights()), federation.grid
    messages = list(strategy.configure_train(1, arrays, ConfigRecord(), grid))
    gone, late = (message.metadata for message in messages[:2])
    replies = [
        reply
        for reply in grid.send_and_receive(messages)
        if reply.metadata.src_node_id not in (gone.dst_node_id, late.dst_node_id)
    ]
    excuse = create_message_error_unavailable_res_message(gone, "node_unavail")
    strategy.aggregate_train(1, iter([excuse, *replies]))
    [run] = fl.load_trace(path).runs
    assert set(run.clients) == set(grid.get_node_ids())
    assert {one.client: one.message for step in run.steps for one in step.failures} == {
        gone.dst_node_id: excuse.error.reason,
        late.dst_node_id: "It sent no reply in time.",
    }


def test_the_replies_that_broke_the_strategy_are_kept(federation, path):
    strategy = fedlab.flower.record(FedAvg(weighted_by_key="rows", **NO_TESTS), path)
    with pytest.raises(InconsistentMessageReplies):
        start(strategy, federation, 2)
    trace = fl.load_trace(path)
    assert "rows" in trace.runs[-1].error and len(trace.client_values("train_client")) == 5


@pytest.mark.parametrize("action", ["always", "error"])
def test_a_fault_in_recording_does_not_end_the_training(action, federation, path, capsys):
    folder = path.with_name("gone")
    folder.mkdir()
    strategy = fedlab.flower.record(FedAvg(**NO_TESTS), folder / path.name)
    folder.rmdir()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter(action, UserWarning)
        result = start(strategy, federation, 2)
    assert list(result.train_metrics_clientapp) == [1, 2]
    told = capsys.readouterr().err + "".join(str(one.message) for one in caught)
    assert "could not record all of round 1" in told and "does not exist" in told


def test_wrapping_checks_its_arguments_and_touches_no_file(tmp_path):
    with pytest.raises(TypeError, match="That is its class"):
        fedlab.flower.record(FedAvg, tmp_path / "run.fedtrace")
    with pytest.raises(FileNotFoundError, match="folder"):
        fedlab.flower.record(FedAvg(), tmp_path / "nowhere" / "run.fedtrace")
    strategy = FedAvg()
    fedlab.flower.record(strategy, tmp_path / "run.fedtrace").fraction_train = 0.25
    assert strategy.fraction_train == 0.25 and not list(tmp_path.iterdir())
