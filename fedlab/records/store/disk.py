"""All that one log has on disk, within one cap. A disk that fails never fails a call."""

import collections
import contextlib
import errno
import os
import shutil
import tempfile
from collections.abc import Iterable

from fedlab.records import footprint, nonfinite, replaying
from fedlab.records.captured import evidence
from fedlab.records.captured.series import Series
from fedlab.records.captured.values import all_series
from fedlab.records.model import Run
from fedlab.records.store import losses, spill
from fedlab.records.store.losses import Cause, Losses
from fedlab.records.store.recording import Recording
from fedlab.records.tracefile.archive import Archive

_FILES = 32  # Space is freed a whole temporary file at a time.


class Disk:
    def __init__(self, cap: int, path: str | os.PathLike[str] | None, notices: Losses) -> None:
        self.cap = cap
        self.spill = spill.Spill()
        self.recording = None if path is None else _opened(path, notices)
        self.failure: Cause | None = None
        """Why nothing more goes to temporary files."""
        self._notices = notices
        self._users: collections.Counter[Archive] = collections.Counter()
        self.recorded = 0
        """The size of the user's file, which the log cannot make smaller."""
        self._own_file = self.recording and self.recording.archive.serial_number
        self._faults_seen: set[str] = set()

    @property
    def takes_more(self) -> bool:
        return bool(self.cap) and self.failure is None

    @property
    def used(self) -> int:
        return self.recorded + sum(archive.size for archive in self._users)

    def use(self, archives: Iterable[Archive]) -> set[Archive]:
        """Counts these as used by one more call. Returns those that dropping it could free."""
        others = {archive for archive in archives if archive.serial_number != self._own_file}
        self._users.update(others)
        return others

    def release(self, archives: set[Archive]) -> None:
        for archive in archives:
            self._users[archive] -= 1
            if not self._users[archive]:
                del self._users[archive]

    def room_for_spill(self) -> tuple[int, Cause]:
        """The most that `used` may be, and what sets that."""
        limit, cause = self._limit(tempfile.gettempdir(), self.used - self.recorded)
        limit = min(self.cap, limit + self.recorded)
        self.spill.file_bytes = (limit - self.recorded) // _FILES
        return limit, losses.DISK if limit == self.cap else cause

    def _limit(self, folder: str | os.PathLike[str], ours: int) -> tuple[int, Cause]:
        """A fifth of the free space is left, since the training may need it for checkpoints."""
        space = (shutil.disk_usage(folder).free + ours) * 4 // 5
        return (self.cap, losses.DISK) if self.cap <= space else (space, losses.FULL)

    def can_share(self, archive: Archive) -> bool:
        """Whether to point into a file that is written already, as that of a nested trace is."""
        return archive.serial_number == self._own_file or archive.size <= self.cap // 2

    def record(self, run: Run, evidence_bytes: int) -> list[Series]:
        """Adds a call to the user's file. While the result is kept, a spill need not write it."""
        recording = self.recording
        if recording is None:
            return []
        try:
            is_first_fault = self._is_first_fault(run)
            limit, cause = self._limit(recording.folder, recording.archive.size)
            room = limit - recording.finished_size - _records_bytes(run)
            if room < 0:
                self._notices.note("end", run, cause)
                self.close()
                return []
            # The last tenth is for the records and summaries of the calls that follow.
            is_whole = footprint.of_tensors(run) <= max(0, room - limit // 10)
            if not is_whole:
                self._notices.note("file", run, cause)
                spare = min(evidence_bytes, room // 2) if is_first_fault else 0
                run = evidence.with_evidence(run, spare)
            stored = all_series(recording.add(run).step_values)
        except Exception as error:
            reason = getattr(error, "strerror", None) or repr(error)
            self._notices.note("end", run, (f"because {recording.name} failed ({reason})", ""))
            self.recording = None
            return []
        finally:
            self.recorded = recording.archive.size
        spill.note_written(all_series(run.step_values), stored)
        return stored if is_whole else []

    def _is_first_fault(self, run: Run) -> bool:
        """It also looks for the line that made a first NaN, which only a live call can find."""
        before = len(self._faults_seen)
        for kind, only_nan in (("flaw", False), ("NaN", True)):
            if kind not in self._faults_seen and (flaw := nonfinite.first_flaw([run], only_nan)):
                self._faults_seen.add(kind)
                with contextlib.suppress(Exception):
                    replaying.trace_back(flaw)
        if run.error:
            self._faults_seen.add("failure")
        return len(self._faults_seen) > before

    def close(self) -> None:
        recording, self.recording = self.recording, None
        if recording:
            try:
                recording.finish()
            except OSError as error:
                self._notices.say(
                    f"{recording.name} could not be finished ({error.strerror}). "
                    "fl.load_trace still opens all its calls."
                )
            self.recorded = recording.archive.size


def _opened(path: str | os.PathLike[str], notices: Losses) -> Recording | None:
    """A wrong path is an error, but a full disk does not keep the run from starting."""
    try:
        return Recording(path)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        notices.say(f"Nothing is recorded to {error.filename!r} ({error.strerror}).")
        return None


def _records_bytes(run: Run) -> int:
    """They take much less in a file than in memory."""
    return footprint.of_summaries(run) + footprint.of_events(run) // 4
