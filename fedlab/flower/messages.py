"""Records a strategy of `flwr.serverapp.strategy`, which sends and receives messages."""

import inspect
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Strategy

from fedlab.flower.recorder import Recorder, Reply

_EXAMPLES = "num-examples"
Evaluate = Callable[[int, ArrayRecord], MetricRecord | None]


class Hooks:
    """The `METHODS` do what the strategy's do, and record it. Clients go by their node ids."""

    METHODS = ("configure_train", "aggregate_train", "configure_evaluate", "aggregate_evaluate")

    def __init__(self, strategy: Strategy, recorder: Recorder) -> None:
        self._strategy, self._recorder = strategy, recorder
        self._sent: Sequence[Message] = ()

    def start(self, start: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        """`start` may be the user's own, with other parameters than Flower's."""
        pairs = dict(zip(inspect.signature(start).parameters, arguments, strict=False))
        if evaluate := named.get("evaluate_fn"):
            named["evaluate_fn"] = self._recorded(evaluate)
        elif evaluate := pairs.get("evaluate_fn"):
            arguments = tuple(self._recorded(a) if a is evaluate else a for a in arguments)
        with self._recorder.watching():
            return start(*arguments, **named)

    def _recorded(self, evaluate: Evaluate) -> Evaluate:
        def evaluate_fn(server_round: int, arrays: ArrayRecord) -> MetricRecord | None:
            with self._recorder.guard(server_round):
                self._recorder.begin(server_round, False, _tensors(arrays), {})
            metrics = evaluate(server_round, arrays)
            with self._recorder.guard(server_round):
                self._recorder.end(metrics=metrics)
            return metrics

        return evaluate_fn

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        messages = self._strategy.configure_train(server_round, arrays, config, grid)
        return self._begin(server_round, True, arrays, list(messages), grid)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> Iterable[Message]:
        messages = self._strategy.configure_evaluate(server_round, arrays, config, grid)
        return self._begin(server_round, False, arrays, list(messages), grid)

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord | None, MetricRecord | None]:
        replies = self._receive(server_round, True, list(replies))
        with self._recorder.watching():
            result = self._strategy.aggregate_train(server_round, replies)
        with self._recorder.guard(server_round):
            arrays, metrics = result
            self._recorder.end(None if arrays is None else _tensors(arrays), metrics)
        return result

    def aggregate_evaluate(
        self, server_round: int, replies: Iterable[Message]
    ) -> MetricRecord | None:
        replies = self._receive(server_round, False, list(replies))
        with self._recorder.watching():
            metrics = self._strategy.aggregate_evaluate(server_round, replies)
        with self._recorder.guard(server_round):
            self._recorder.end(metrics=metrics)
        return metrics

    def _begin(
        self, round: int, is_training: bool, arrays: ArrayRecord, sent: list[Message], grid: Grid
    ) -> list[Message]:
        self._sent = sent
        with self._recorder.guard(round):
            if sent:
                models: Any = {one.metadata.dst_node_id: self._model(one) or {} for one in sent}
                population = grid.get_node_ids() if is_training else ()
                self._recorder.begin(round, is_training, _tensors(arrays), models, population)
        return sent

    def _receive(self, round: int, is_training: bool, replies: list[Message]) -> list[Message]:
        with self._recorder.guard(round):
            sent, self._sent = self._sent, ()
            # The grid gave the messages their ids when it sent them.
            by_id = {one.metadata.message_id: one for one in sent if one.metadata.message_id}
            by_node = {one.metadata.dst_node_id: one for one in sent}
            read = []
            for reply in replies:
                # For a node that is gone the SuperLink replies, under its own node id.
                about = reply.metadata
                asked = by_node.get(about.src_node_id) or by_id.get(about.reply_to_message_id)
                read.append(self._read(reply, asked, is_expected=bool(sent)))
            self._recorder.receive(round, is_training, read)
        return replies

    def _read(self, reply: Message, asked: Message | None, is_expected: bool) -> Reply:
        node = asked.metadata.dst_node_id if asked else reply.metadata.src_node_id
        seconds = _seconds(asked, reply) if asked and node == reply.metadata.src_node_id else None
        if reply.has_error():
            reason = reply.error.reason or f"Flower's error code {reply.error.code}"
            return Reply(None if is_expected and not asked else node, seconds=seconds, error=reason)
        metrics = _merged(reply.content.metric_records, "metrics")
        key = _EXAMPLES if _EXAMPLES in metrics else _setting(self._strategy, "weighted_by_key")
        examples = metrics.pop(key or _EXAMPLES, None)
        return Reply(node, self._model(reply), examples, metrics, seconds)

    def _model(self, message: Message) -> dict[str, bytes] | None:
        main = _setting(self._strategy, "arrayrecord_key") or "arrays"
        return _tensors(_merged(message.content.array_records, main)) or None


def _tensors(arrays: Any) -> dict[str, bytes]:
    return {name: array.data for name, array in arrays.items()}


def _merged(records: Any, main: str) -> dict[str, Any]:
    """The main record's keys as they are, and any other's as `record/key`."""
    main = main if main in records else next(iter(records), main)
    return {
        key if name == main else f"{name}/{key}": value
        for name, record in records.items()
        for key, value in record.items()
    }


def _setting(strategy: object, name: str) -> str | None:
    """Of the strategy, or of the one that it wraps, as those for privacy do."""
    if hasattr(strategy, name) or not hasattr(strategy, "strategy"):
        return getattr(strategy, name, None)
    return _setting(strategy.strategy, name)


def _seconds(asked: Message, reply: Message) -> float | None:
    """A reply is stamped by the client's clock. None if that clock is plainly wrong."""
    start, end = asked.metadata.created_at, reply.metadata.created_at
    return end - start if start <= end <= time.time() else None
