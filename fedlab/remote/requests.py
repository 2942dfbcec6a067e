"""One request of a remote executor, and what its reply adds to the call that made it."""

import asyncio
from collections.abc import Sequence
from typing import Any

from fedlab.kernel import call_state, interrupts
from fedlab.kernel.call_state import current_site
from fedlab.language.errors import WorkerError
from fedlab.remote import pipeline, statuses
from fedlab.remote.connection import Reply
from fedlab.remote.link import Link
from fedlab.tracing import scopes
from fedlab.wire import failures, reports
from fedlab.wire.blocks import Block


class Request:
    """It is sent when it is made. Its reply may be taken later, outside its operation."""

    def __init__(self, link: Link, method: str, message: Any, blocks: Sequence[Block] = ()) -> None:
        self._link, self._site, self._prints = link, current_site(), call_state.current().prints
        self._recorder, self._cause, *_ = scopes.current()
        caller = message.caller
        caller.record, caller.first_client = bool(self._recorder), self._site.holds.start
        caller.compact = link.connection is not None
        message.executor.CopyFrom(link.id)
        self._size = message.ByteSize() + sum(map(len, blocks)) if self._recorder else 0
        self.reply = link.send(method, message, blocks)

    @property
    def can_defer(self) -> bool:
        connection = self._link.connection
        is_streaming = connection is not None and connection.is_streaming
        return is_streaming and (call_state.current().deferred is not None or not self._recorder)

    def defer(self) -> None:
        """Outside a `settled` block, its error shows only in the operations that use its value."""
        if (deferred := call_state.current().deferred) is not None:
            deferred.append(pipeline.Deferred(self._link, self.reply, self._take_late))

    async def take_in_turn(self) -> tuple[Reply, Exception | None]:
        """After the replies that were deferred, any of which may be the cause of its failure."""
        try:
            await pipeline.settle(self._link)
        except BaseException:
            self.reply.cancel()
            raise
        return await self.take()

    async def take(self) -> tuple[Reply, Exception | None]:
        """The reply, and the error that it reports."""
        with statuses.explained(self._link.name):
            if self.reply.done() and not self.reply.cancelled():
                reply = self.reply.result()
            elif isinstance(self.reply, asyncio.Future):  # Its thread heeds the interrupt.
                reply = await self.reply
            else:
                with interrupts.on_interrupt(self.reply.cancel):
                    reply = await asyncio.wrap_future(self.reply)
        try:
            return reply, self._read_report(reply)
        except (ValueError, LookupError) as error:
            message = f"{self._link.name} sent a report that cannot be read: {error}"
            raise WorkerError(message) from None

    async def _take_late(self) -> None:
        try:
            if error := (await self.take())[1]:
                raise error
        except Exception as failure:
            if self._recorder and self._cause:
                self._recorder.fail_event(self._cause, failure)
            raise

    def _read_report(self, reply: Reply) -> Exception | None:
        report, name = reply.response.report, self._link.name
        offset = 0.0
        if report.answered:
            times = reply.sent, report.received, report.answered, reply.received
            offset = self._link.clock.update(*times)
        if self._recorder and self._cause:
            self._recorder.adopt(
                *reports.read_records(report),
                cause=self._cause,
                site=self._site,
                process=name,
                during=(reply.sent, reply.received),
                offset=offset,
            )
            received = reply.response.ByteSize() - report.ByteSize() + sum(map(len, reply.blocks))
            self._recorder.count_bytes(self._cause, self._size, received)
        if report.printed and self._prints:
            self._prints.add(reports.read_printed(report), from_worker=True)
        if report.HasField("failure"):
            return failures.read_failure(report.failure, self._site.label, name)
        return None
