"""Strategies of `flwr.server.strategy`, under Flower's own servers and workflows."""

import copy
import pickle
import random
import subprocess
import sys
import types
import warnings
import zipfile
from pathlib import Path

import numpy as np
import pytest
from flwr.app import Context, RecordDict
from flwr.client import NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.common import Code, FitRes, Status, ndarrays_to_parameters, parameters_to_ndarrays
from flwr.server import LegacyContext, Server, ServerConfig, SimpleClientManager
from flwr.server import strategy as strategies
from flwr.server.compat import start_grid
from flwr.server.compat.grid_client_proxy import GridClientProxy
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow

import fedlab as fl
import fedlab.flower
from tests.support import regression

pytestmark = pytest.mark.filterwarnings("error:fedlab could not record")


class Client(NumPyClient):
    def __init__(self, number, failing):
        self.number, self.failing = number, failing

    def fit(self, parameters, config):
        if self.number in self.failing:
            raise OSError(f"disk {self.number}")
        new, loss = regression.train({"kernel": parameters[0], "bias": parameters[1]}, self.number)
        return list(new.values()), regression.examples_of(self.number), {"loss": loss}

    def evaluate(self, parameters, config):
        return self.fit(parameters, config)[2]["loss"], 10, {}


def client_app(failing=(), mods=None):
    def client_fn(context):
        return Client(context.node_config["partition-id"], failing).to_client()

    return ClientApp(client_fn=client_fn, mods=mods)


def fed_avg(kind=strategies.FedAvg, **settings):
    first = ndarrays_to_parameters(list(regression.first_weights().values()))
    defaults = {"min_available_clients": 5, "min_fit_clients": 5, "fraction_evaluate": 0.0}
    return kind(initial_parameters=first, **defaults | settings)


def serve(federation, strategy, rounds):
    server = Server(client_manager=SimpleClientManager(), strategy=strategy)
    history = start_grid(grid=federation.grid, server=server, config=ServerConfig(rounds))
    return parameters_to_ndarrays(server.parameters), history


def run_workflow(federation, strategy, fit_workflow=None):
    context = Context(federation.grid.run.run_id, 0, {}, RecordDict(), {})
    DefaultWorkflow(fit_workflow)(
        federation.grid, LegacyContext(context, ServerConfig(1), strategy)
    )


def failures_in(path):
    steps = (step for run in fl.load_trace(path).runs for step in run.steps)
    return {one.client: one.message for step in steps for one in step.failures}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.fedtrace"


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda one: pickle.loads(pickle.dumps(one))])
def test_a_copy_is_the_plain_strategy_with_its_state(clone, path):
    recorded = fedlab.flower.record(fed_avg(strategies.FedAdam), path)
    recorded.eta = 0.25
    copied = clone(recorded)
    assert (type(copied), copied.eta) == (strategies.FedAdam, 0.25)
    assert copied.current_weights[0] is not recorded.current_weights[0]


def test_a_server_on_grpc_is_recorded_without_tensorflow(path):
    script = Path(__file__).with_name("flower_over_grpc.py")
    subprocess.run([sys.executable, script, path], check=True, timeout=120)
    assert zipfile.is_zipfile(path)  # It was finished, though nobody closed it.
    trace = fl.load_trace(path)
    table = trace.metrics()
    assert table.groupby("round").size().tolist() == [4, 3, 3]
    assert (table.update_norm == 2 * table.number).all() and (table.seconds > 0).all()
    assert table.groupby("round").test_loss.mean().tolist() == pytest.approx([1.5, 2.5, 3.5])
    assert list(failures_in(path)) == table.client[table.number == 3].tolist()
    assert set(trace.client_values("train_client", field="metrics.site").values()) == {b"Oulu"}


@pytest.mark.parametrize(
    "make",
    [
        lambda: fed_avg(
            fraction_fit=0.6,
            min_fit_clients=3,
            fraction_evaluate=0.4,
            evaluate_fn=lambda round, weights, config: (float(weights[0].sum()), {}),
        ),
        lambda: strategies.DifferentialPrivacyServerSideFixedClipping(fed_avg(), 0.1, 0.01, 5),
    ],
    ids=["sampling", "clipping in place"],
)
def test_results_are_those_of_the_bare_strategy(make, federation, path):
    federation.app, results = client_app(), []
    for strategy in (make(), fedlab.flower.record(make(), path)):
        random.seed(1), np.random.seed(1)
        results.append(serve(federation, strategy, 2))
    (bare, expected), (weights, history) = results
    np.testing.assert_allclose(weights[0], bare[0], rtol=1e-9)
    np.testing.assert_allclose(history.losses_distributed, expected.losses_distributed)
    trace = fl.load_trace(path)
    trained = next(run for run in reversed(trace.runs) if run.training_round)
    last = trace.server_value("aggregate", field="weights")
    np.testing.assert_equal(last, weights)
    assert trace.metrics().update_norm.min() > 0.1  # As before any clipping.
    assert len(trained.summary.population) == 5
    central = [run for run in trace.runs if run.name == "evaluate_at_server"]
    losses = [(run.after_round, run.summary.pooled["loss"]) for run in central]
    assert losses == history.losses_centralized


def test_each_error_is_put_on_its_client_and_the_strategy_sees_flowers_proxies(federation, path):
    class Watching(strategies.FedAvg):
        def aggregate_fit(self, server_round, results, failures):
            self.seen = {type(proxy) for proxy, _ in results}, len(failures)
            return super().aggregate_fit(server_round, results, failures)

    federation.app, strategy = client_app(failing=(1, 4)), fed_avg(Watching)
    serve(federation, fedlab.flower.record(strategy, path), 1)
    assert strategy.seen == ({GridClientProxy}, 2)
    failures = failures_in(path)
    assert len(failures) == 2
    assert all(f"disk {n}" in failures[str(federation.nodes[n])] for n in (1, 4))


@pytest.mark.parametrize("failing", [(2,), (1, 4)])
def test_a_workflows_errors_are_not_guessed_onto_clients(failing, federation, path):
    federation.app = client_app(failing)
    run_workflow(federation, fedlab.flower.record(fed_avg(), path))
    failures = failures_in(path)
    assert set(failures) == {str(federation.nodes[number]) for number in failing}
    for message in failures.values():
        assert ("without saying whose" in message) == (len(failing) > 1)
        assert all(f"disk {number}" in message for number in failing)
    assert "seconds" not in fl.load_trace(path).metrics()


def test_metrics_that_cannot_be_stored_cost_no_later_round(path):
    given = iter([["no dict"], {"by_site": {"a": 1}, "mean": 2.0}])
    strategy = fedlab.flower.record(fed_avg(fit_metrics_aggregation_fn=lambda _: next(given)), path)
    arrays = strategy.initial_parameters
    with warnings.catch_warnings(record=True, action="always") as caught:
        for round in 1, 2:
            result = FitRes(Status(Code.OK, ""), arrays, 1, {})
            strategy.aggregate_fit(round, [(types.SimpleNamespace(cid="ann"), result)], [])
    trace = fl.load_trace(path)
    assert "leaves out a metric. 'by_site'" in str(caught[-1].message)
    assert "could not be recorded" in trace.runs[0].error
    assert trace.server_value("aggregate", field="metrics", round=2) == {"mean": 2.0}


def test_secure_aggregation_leaves_no_update_of_one_client(federation, path):
    federation.app = client_app(mods=[secaggplus_mod])
    with pytest.warns(UserWarning, match="secure aggregation"):
        run_workflow(federation, fedlab.flower.record(fed_avg(), path), SecAggPlusWorkflow(3, 2))
    trace = fl.load_trace(path)
    assert list(trace.metrics()) == ["round", "client", "examples", "loss"]
    assert trace.server_value("aggregate", field="weights")[0].any()
