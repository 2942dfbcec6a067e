"""Records a strategy of `flwr.server.strategy`, which gets a proxy for each client."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from flwr.common import Code, EvaluateRes, FitRes, Parameters
from flwr.server import ClientManager
from flwr.server.client_proxy import ClientProxy
from flwr.server.strategy import Strategy

from fedlab.flower.recorder import Recorder, Reply
from fedlab.records.reported.reports import error_text

Pairs = list[tuple[Any, Any]]
"""Proxies with their instructions, or with their results."""


class Watched:
    """A proxy that notes its client's time and error. Flower tells a strategy neither."""

    def __init__(self, proxy: ClientProxy) -> None:
        self.proxy = proxy
        self.seconds: float | None = None
        self.error: BaseException | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self.proxy, name)

    def fit(self, *arguments: Any, **named: Any) -> Any:
        return self._call(self.proxy.fit, *arguments, **named)

    def evaluate(self, *arguments: Any, **named: Any) -> Any:
        return self._call(self.proxy.evaluate, *arguments, **named)

    def _call(self, method: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        start = time.perf_counter()
        try:
            return method(*arguments, **named)
        except BaseException as error:
            self.error = error
            raise
        finally:
            self.seconds = time.perf_counter() - start


ClientProxy.register(Watched)


class Hooks:
    """The `METHODS` do what the strategy's do, and record it. Clients go by their `cid`."""

    METHODS = (
        *("configure_fit", "aggregate_fit"),
        *("configure_evaluate", "aggregate_evaluate", "evaluate"),
    )

    def __init__(self, strategy: Strategy, recorder: Recorder) -> None:
        self._strategy, self._recorder = strategy, recorder
        self._watched: Sequence[Watched] = ()

    def configure_fit(
        self, server_round: int, parameters: Parameters, client_manager: ClientManager
    ) -> Pairs:
        # By name, as Flower's server does.
        sent = self._strategy.configure_fit(
            server_round=server_round, parameters=parameters, client_manager=client_manager
        )
        return self._begin(server_round, True, parameters, sent, client_manager)

    def configure_evaluate(
        self, server_round: int, parameters: Parameters, client_manager: ClientManager
    ) -> Pairs:
        sent = self._strategy.configure_evaluate(
            server_round=server_round, parameters=parameters, client_manager=client_manager
        )
        return self._begin(server_round, False, parameters, sent, client_manager)

    def aggregate_fit(self, server_round: int, results: Pairs, failures: list[Any]) -> Any:
        results, failures = self._receive(server_round, True, results, failures)
        with self._recorder.watching():
            result = self._strategy.aggregate_fit(server_round, results, failures)
        with self._recorder.guard(server_round):
            parameters, metrics = result
            self._recorder.end(list(parameters.tensors) if parameters else None, metrics)
        return result

    def aggregate_evaluate(self, server_round: int, results: Pairs, failures: list[Any]) -> Any:
        results, failures = self._receive(server_round, False, results, failures)
        with self._recorder.watching():
            result = self._strategy.aggregate_evaluate(server_round, results, failures)
        with self._recorder.guard(server_round):
            self._recorder.end(metrics=_scores(*result))
        return result

    def evaluate(self, server_round: int, parameters: Parameters) -> Any:
        with self._recorder.guard(server_round):
            self._recorder.begin(server_round, False, list(parameters.tensors), {})
        with self._recorder.watching():
            result = self._strategy.evaluate(server_round, parameters=parameters)
        with self._recorder.guard(server_round):
            self._recorder.end(metrics=None if result is None else _scores(*result))
        return result

    def _begin(
        self, round: int, is_training: bool, model: Parameters, sent: Pairs, manager: ClientManager
    ) -> Pairs:
        if not sent:
            return sent
        sent = [(Watched(proxy), instructions) for proxy, instructions in sent]
        self._watched = [watched for watched, _ in sent]
        with self._recorder.guard(round):
            models = {proxy.cid: list(given.parameters.tensors) for proxy, given in sent}
            population = list(manager.all()) if is_training else ()
            self._recorder.begin(round, is_training, list(model.tensors), models, population)
        return sent

    def _receive(
        self, round: int, is_training: bool, results: Pairs, failures: list[Any]
    ) -> tuple[Pairs, list[Any]]:
        """The strategy gets its own proxies back."""
        with self._recorder.guard(round):
            watched, self._watched = self._watched, ()
            replies = [_read(*pair) for pair in results] + _read_failures(failures, watched)
            if is_training and results[1:] and len({id(r.parameters) for _, r in results}) == 1:
                self._hide_models(replies)
            self._recorder.receive(round, is_training, replies)
        return list(map(_unwrapped, results)), list(map(_unwrapped, failures))

    def _hide_models(self, replies: Sequence[Reply]) -> None:
        self._recorder.tell(
            "The trace has no weights or update for a single client.",
            "All results hold one and the same model, as they do after secure aggregation.",
        )
        for reply in replies:
            reply.model = None


def _scores(loss: float | None, metrics: Any) -> dict[str, Any]:
    return {**(metrics or {}), **({} if loss is None else {"loss": loss})}


def _read(proxy: Any, result: FitRes | EvaluateRes) -> Reply:
    seconds = proxy.seconds if isinstance(proxy, Watched) else None
    if result.status.code != Code.OK:
        error = f"{result.status.code.name}: {result.status.message}"
        return Reply(proxy.cid, seconds=seconds, error=error)
    if isinstance(result, FitRes):
        model = list(result.parameters.tensors)
        return Reply(proxy.cid, model, result.num_examples, result.metrics, seconds)
    metrics = _scores(result.loss, result.metrics)
    return Reply(proxy.cid, None, result.num_examples, metrics, seconds)


def _read_failures(failures: list[Any], watched: Sequence[Watched]) -> list[Reply]:
    """A failure is a proxy with a result, or a bare error. A workflow's errors pass no proxy."""
    raised = [(one, one.error) for one in watched if one.error is not None]
    replies = [Reply(one.cid, seconds=one.seconds, error=error_text(e)) for one, e in raised]
    named = {id(error) for _, error in raised}
    for failure in failures:
        if isinstance(failure, tuple):
            replies.append(_read(*failure))
        elif id(failure) not in named:
            replies.append(Reply(None, error=error_text(failure)))
    return replies


def _unwrapped(item: Any) -> Any:
    is_watched = isinstance(item, tuple) and isinstance(item[0], Watched)
    return (item[0].proxy, item[1]) if is_watched else item
