"""Runs one operation that a driver asked of a worker, and writes its reply."""

import asyncio
import concurrent.futures
import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from fedlab.executors.loop_thread import LoopThread
from fedlab.kernel import call_state, partial_results
from fedlab.kernel.base import ExecutorValue
from fedlab.kernel.call_state import Site
from fedlab.kernel.interrupts import Interrupt
from fedlab.language.errors import RetryableError
from fedlab.language.structure import Struct
from fedlab.proto import executor_pb2 as pb
from fedlab.records.model import Run
from fedlab.remote import pipeline, statuses
from fedlab.remote.sessions import Session, Slot
from fedlab.remote.sizes import check_size
from fedlab.remote.statuses import Status, StatusError
from fedlab.remote.value_cache import CachingReader, ValueCache
from fedlab.tracing import print_capture, scopes, snapshot
from fedlab.tracing.recorder import Recorder, describe_error, now
from fedlab.tracing.snapshot import Quota
from fedlab.wire import captures, failures, reports
from fedlab.wire.blocks import Attachments, Block
from fedlab.wire.compact import CompactWriter
from fedlab.wire.limits import Limit
from fedlab.wire.python import Trust
from fedlab.wire.values import Writer

Answer = tuple[Any, Sequence[Block]]
"""A response and its blocks."""

OPERANDS: dict[str, Callable[[Any], list[pb.ValueRef]]] = {
    "CreateValue": lambda request: [],
    "CreateCall": lambda r: [r.function_ref, *([r.argument_ref] if r.argument_ref.id else [])],
    "CreateStruct": lambda request: [element.value_ref for element in request.element],
    "CreateSelection": lambda request: [request.source_ref],
    "Compute": lambda request: [request.value_ref],
}
_value_ids = itertools.count(1)


@dataclasses.dataclass(frozen=True)
class Policy:
    share_values: bool
    share_datasets: bool
    limit: Limit
    trust: Trust


class Operation:
    """Making it finds its operands and reserves its result, so requests are made in order."""

    def __init__(
        self, policy: Policy, session: Session, method: str, request: Any, blocks: Sequence[Block]
    ) -> None:
        self._policy, self._session = policy, session
        self._method, self._request, self._blocks = method, request, blocks
        self._response = getattr(pb, f"{method}Response")()
        self._attached: Sequence[Block] = ()
        self._received = now()
        self._operands = [session.find(reference) for reference in OPERANDS[method](request)]
        if request.caller.first_client not in range(2**31):
            message = f"No client has the position {request.caller.first_client}."
            raise StatusError(Status.INVALID_ARGUMENT, message)
        self._result: Slot = concurrent.futures.Future()
        self._result.set_running_or_notify_cancel()  # So that no one who waits can cancel it.
        self._id = request.caller.value_id or str(next(_value_ids))
        slots = session.values if request.caller.value_id else {}
        if slots.setdefault(self._id, self._result) is not self._result:
            message = f"There is a value with the id {self._id!r} already."
            raise StatusError(Status.ALREADY_EXISTS, message)

    def start(self, thread: LoopThread) -> concurrent.futures.Future[Answer]:
        """Cancelling the future interrupts the work."""
        interrupt = Interrupt()
        future = thread.submit(self._serve(interrupt))
        self._session.running.add(future.cancel)
        future.add_done_callback(functools.partial(_end, self._session, self._result, interrupt))
        return future

    async def _serve(self, interrupt: Interrupt) -> Answer:
        log = self._session.log
        with log.serving() if log else contextlib.nullcontext():
            return await self._answer(interrupt)

    async def _answer(self, interrupt: Interrupt) -> Answer:
        caller, log, prints = self._request.caller, self._session.log, print_capture.PrintBuffer()
        is_fedlab, report = self._request.HasField("caller"), self._response.report
        first = caller.first_client
        held = range(first, first + (self._session.executor.num_clients or 0))
        is_snapshot = self._method == "Compute" and self._request.HasField("snapshot")
        is_recorded = (caller.record or log) and not is_snapshot
        recorder = Recorder(Run("request", start=self._received)) if is_recorded else None
        interrupt.install()
        site = Site(None, held, held, is_root=False)
        with call_state.changed(site=site, scope=scopes.Scope(recorder), prints=prints):
            try:
                error = await self._attempt()
            except asyncio.CancelledError as stopped:
                if recorder and log:
                    log.add(recorder.finish(), held, describe_error(stopped))
                raise
        if is_fedlab and self._policy.share_values:
            reports.write_printed(prints.take(), report)
        else:
            prints.show(ended=True)
        if recorder:
            run = recorder.finish()
            if caller.record:
                reports.write_records(run, report)
            if log:
                log.add(run, held, describe_error(error) if error else None)
                if error or self._method == "Compute":
                    log.end_run()
        if is_fedlab:
            if error:
                failures.write_failure(error, report.failure)
            report.received, report.answered = self._received, now()
        elif error:
            raise statuses.refusal_for(error)
        return self._response, self._attached

    async def _attempt(self) -> BaseException | None:
        try:
            async with pipeline.settled():  # An aggregator has operations of its own under way.
                made = await self._work([await _value_in(slot) for slot in self._operands])
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # A backend's `sys.exit()` must not end the service's loop.
            error.__traceback__ = None  # Its frames hold values, and it may wait in its slot.
            partial = partial_results.take(error)
            if self._request.caller.record and isinstance(partial, ExecutorValue):
                self._keep(partial)
            _fill(self._result, error)
            return error
        if made is not None:
            self._keep(made)
        return None

    def _keep(self, value: ExecutorValue) -> None:
        if _fill(self._result, value) and not self._request.caller.value_id:
            self._session.values[self._id] = self._result
        self._response.value_ref.id = self._id

    async def _work(self, operands: list[ExecutorValue]) -> ExecutorValue | None:
        executor, request, driver = self._session.executor, self._request, self._session.driver
        match self._method:
            case "CreateValue":
                cache = driver.cache if driver else ValueCache()
                reader = CachingReader(self._blocks, self._policy.limit, cache, self._policy.trust)
                return await executor.create_value(*reader.read(request.value))
            case "CreateCall":
                return await executor.create_call(*operands)
            case "CreateStruct":
                names = [element.name or None for element in request.element]
                return await executor.create_struct(Struct(zip(names, operands, strict=True)))
            case "CreateSelection":
                return await executor.create_selection(operands[0], request.index)
        limit = driver.limit if driver else self._policy.limit
        is_compact = request.caller.compact and driver is not None
        serve = self._snapshot if request.HasField("snapshot") else self._compute
        self._attached = await serve(operands[0], limit, is_compact)
        return None

    async def _compute(self, value: ExecutorValue, limit: Limit, compact: bool) -> list[Block]:
        computed = await value.compute()
        check_size(computed, value.type_signature, limit)
        writer = CompactWriter() if compact else Writer()
        writer.write(computed, value.type_signature, self._response.value)
        return writer.attachments.blocks if isinstance(writer, CompactWriter) else []

    async def _snapshot(self, value: ExecutorValue, limit: Limit, compact: bool) -> list[Block]:
        asked, policy = self._request.snapshot, self._policy
        quota = Quota(min(asked.room, limit.most), tuple(asked.wanted))
        series, _ = await snapshot.series_of(value, quota if policy.share_values else Quota(0))
        if not policy.share_values:
            series = [captures.withheld(one, asked.worker) for one in series]
        attachments = Attachments() if compact else None
        captures.write_series(series, self._response.captured, policy.share_datasets, attachments)
        return attachments.blocks if attachments else []


async def _value_in(slot: Slot) -> ExecutorValue:
    held = slot.result() if slot.done() else await asyncio.wrap_future(slot)
    if isinstance(held, BaseException):
        raise held
    return held


def _fill(slot: Slot, outcome: ExecutorValue | BaseException) -> bool:
    with contextlib.suppress(concurrent.futures.InvalidStateError):
        slot.set_result(outcome)
        return True
    return False


def _end(
    session: Session, result: Slot, interrupt: Interrupt, future: concurrent.futures.Future[Answer]
) -> None:
    session.running.discard(future.cancel)
    if future.cancelled():
        interrupt.fire()
    if not result.done():
        _fill(result, RetryableError("The request that was to make this value was interrupted."))
