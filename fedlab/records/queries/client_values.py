"""What a step took and gave on each client: as NumPy values, or as one number each."""

import dataclasses
import functools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fedlab.language import source, structure
from fedlab.language.errors import MissingValueError, name_clients
from fedlab.language.type_system import containers
from fedlab.language.types import FederatedType, StructType, Type
from fedlab.records import lookup, rounds
from fedlab.records.captured import measures
from fedlab.records.captured.series import FAILED, Absent, HeldDataset, Row, Series
from fedlab.records.captured.values import Captured, Field
from fedlab.records.model import INTERRUPTED, Run, Step
from fedlab.records.queries import quantities
from fedlab.records.summaries import layer_names

RAISE_THE_CAP = (
    "To keep more, raise the limits and run again: fl.trace(max_bytes=2**30, max_disk_bytes=2**36),"
    " or in a notebook set fl.history().max_bytes and .max_disk_bytes."
)
_NOTHING = object()


@dataclasses.dataclass(frozen=True)
class Side:
    """The input or the output of one step of one call."""

    run: Run
    step: Step
    is_input: bool
    value: Captured

    @property
    def subject(self) -> str:
        noun = "The input of" if self.is_input else "The output of"
        noun = "The argument" if self.step.kind == "argument" else noun
        return f"{noun} {self.step.name} {rounds.when(self.run)}"

    def narrowed(self, field: str | int | None) -> "Side":
        return self if field is None else dataclasses.replace(self, value=self._find(field)[1])

    @functools.cached_property
    def _layers(self) -> list[layer_names.Named]:
        return layer_names.named_in(self.run, self.step, self.value.type)

    def _find(self, field: str | int) -> tuple[str, Captured]:
        shown = {layer.path: layer.name for layer in self._layers}
        try:
            return lookup.find_field(self.value, field, self.subject, shown)
        except ValueError:
            if not (layer := layer_names.called(self._layers, str(field), self.subject)):
                raise
        return lookup.find_field(self.value, layer.path, self.subject, shown)

    def name_of(self, field: str | int | None) -> str | int | None:
        """As it was given, but a layer that was picked by its position goes by its name."""
        path = f"[{field}]" if isinstance(field, int) else field
        return next((layer.shown for layer in self._layers if layer.path == path), field)

    def quantity(self, field: str | int | None) -> str | int | None:
        """The field that one number can stand for: `field` or the whole, or else its main part.

        It warns if another part could as well be the main one.
        """
        is_weighted = self.step.operator == "federated_mean" and isinstance(
            self.value.type, StructType
        )
        within = "value" if field is None and is_weighted else field
        moved = quantities.Moved(self.run)
        parts = quantities.ranked(self.narrowed(within).value.type, moved, field)
        if len(parts) < 2:
            return within
        start = "" if within is None else self._find(within)[0]
        paths = [start + "." * bool(start and path[0] != "[") + path for _, path in parts]
        (best, _), (second, _) = parts[:2]
        # What was asked for or aggregated as a whole may be a model, with a scalar for its bias.
        is_whole = field is not None or self.step.kind == "aggregate"
        if best[:-1] == second[:-1] or (is_whole and best[:2] == second[:2]):
            source.warn(
                f"{self.step.name} has several fields, and one norm would mix them. This shows "
                f"{paths[0]!r}. Pass field= to choose: {', '.join(map(repr, paths[:8]))}."
            )
        return paths[0]

    def client_fields(self) -> list[Field]:
        return [field for field in self.value.fields() if field.placement == "clients"]


def side_of(run: Run, step: Step, inputs: bool) -> Side:
    values = run.step_values.get(step.id)
    inputs = (inputs and step.kind != "argument") or step.kind == "result"
    value = (values.input if inputs else values.output) if values else None
    if value is not None:
        return Side(run, step, inputs, value)
    subject = f"{step.name} {rounds.when(run)}"
    if inputs and step.operand_type is None:
        raise ValueError(f"{subject} has no input.")
    if step.error and not inputs:
        ended = "was interrupted" if step.error == INTERRUPTED else "failed"
        raise MissingValueError(f"{subject} {ended}, so it has no output. Try inputs=True.")
    raise MissingValueError(f"The trace did not record the values of {subject}.")


def client_side(run: Run, step: Step, inputs: bool) -> Side:
    """An aggregation returns nothing on the clients, so its side there is what they sent."""
    side = side_of(run, step, inputs or step.kind == "aggregate")
    if not side.client_fields() and "@CLIENTS" not in str(side.value.type):
        raise ValueError(
            f"{side.subject} is {side.value.type}, which is not on the clients. "
            f"Use server_value({step.name!r}{', inputs=True' * inputs})."
        )
    return side


def values_by_client(side: Side, clients: Iterable[Hashable] | None) -> dict[Hashable, Any]:
    """Clients on which the step failed are left out, unless they are asked for."""
    labels = side.run.clients
    if clients is None:
        failed = () if side.is_input else {failure.position for failure in side.step.failures}
        positions = [at for at in range(len(labels)) if at not in failed]
    else:
        positions = lookup.positions_of(side.run, [clients] if type(clients) is str else clients)
    return {labels[position]: value_at(side, position) for position in positions}


def value_at(side: Side, position: int | None) -> Any:
    """The parts of a value that are on one client, or with None those that are on none."""

    def build(type_spec: Type, series: Iterator[Series], on_clients: bool) -> Any:
        if isinstance(type_spec, FederatedType):
            return build(type_spec.member, series, type_spec.placement.uri == "clients")
        is_wanted = on_clients == (position is not None)
        if not isinstance(type_spec, StructType):
            component = next(series)
            return (
                _plain(component.row(position), component, side, position)
                if is_wanted
                else _NOTHING
            )
        items = [build(element, series, on_clients) for element in type_spec]
        pairs = zip(structure.names(type_spec), items, strict=True)
        kept = [(name, item) for name, item in pairs if item is not _NOTHING]
        if not kept and (items or not is_wanted):
            return _NOTHING
        container = type_spec.python_container
        if len(kept) < len(items) or containers.composite_fields(container):
            container = None
        return containers.build(container, [name for name, _ in kept], [item for _, item in kept])

    value = build(side.value.type, iter(side.value.series), False)
    if value is _NOTHING:
        raise ValueError(
            f"{side.subject} is {side.value.type}, which is on the clients. "
            f"Use client_values({side.step.name!r}{', inputs=True' * side.is_input})."
        )
    return value


def _plain(row: Row, series: Series, side: Side, position: int | None) -> Any:
    if isinstance(row, HeldDataset):
        dataset = row.get()
        return Absent("dataset", "no longer in use") if dataset is None else dataset
    if not isinstance(row, Absent):
        return row.copy()[()]
    if row.kind in ("uri", "dataset", "function", "unreported"):
        return row
    raise explain_absence(row, series, side, position)


def explain_absence(
    absent: Absent, series: Series, side: Side, position: int | None
) -> MissingValueError:
    labels = side.run.clients
    if absent is FAILED and position is not None:
        return MissingValueError(
            f"{side.step.name} failed on {name_clients([labels[position]])} "
            f"{rounds.when(side.run)}, so it has no output there. Try inputs=True."
        )
    if absent.kind == "left out":
        return MissingValueError(
            f"{side.subject} is not in this file: it was saved without values."
        )
    if absent.kind == "uri":
        return MissingValueError(
            f"{side.subject} came from a data backend, so the trace has only its URI, "
            f"{absent.text!r}. To look inside this step, add tf.print to it. Or, on a machine "
            "that has the data, load it with a DataExecutor or pass it as an argument, and use "
            "thread_debug(eager=True)."
        )
    if absent.kind == "dataset":
        return MissingValueError(
            f"{side.subject} has a dataset that the trace does not hold: it was too large, or it "
            "calls Python and has been freed, or its worker could not send it. "
            f"{RAISE_THE_CAP}"
        )
    if absent.kind != "dropped":
        return MissingValueError(f"{side.subject} is not in the trace: {absent.text}")
    kept = [labels[at] for at, row in series.rows.items() if not isinstance(row, Absent)]
    evidence = f" It is kept only for {name_clients(kept)}: pass clients=[...]." if kept else ""
    return MissingValueError(
        f"{side.subject} was dropped to keep the trace within its limits.{evidence} "
        f"client_table still has its norms. {RAISE_THE_CAP}"
    )


@dataclasses.dataclass(frozen=True)
class Measured:
    """One number for each client of a call. `known` is False where a client has none."""

    run: Run
    numbers: measures.Array
    known: measures.Array
    is_norm: bool
    field: str | int | None = None


def measure(side: Side, field: str | int | None) -> Measured:
    """A scalar as it is, and any other quantity as the Euclidean norm of all its numbers."""
    side, field = side.narrowed(field), side.name_of(field)
    count, fields = len(side.run.clients), side.client_fields()
    if len(fields) == 1 and (scalars := _scalars(fields[0])):
        numbers, known = (np.broadcast_to(column, count) for column in scalars)
        return Measured(side.run, numbers, known, False, field)
    columns = [norms for f in fields if (norms := f.series.summary.norms) is not None]
    if not columns and count:
        absent = fields[0].series.row(0) if fields else None
        if isinstance(absent, Absent) and absent.kind in ("left out", "withheld"):
            raise explain_absence(absent, fields[0].series, side, 0)
        if not side.step.failures:
            raise ValueError(f"{side.subject} is {side.value.type}, which has no number to show.")
        columns = [np.full(count, -1.0)]
    norms = np.array([np.broadcast_to(column, count) for column in columns]).reshape(
        len(columns), count
    )
    with np.errstate(all="ignore"):
        total = np.where(np.isnan(norms).any(0), np.nan, np.hypot.reduce(norms, 0, initial=0.0))
    return Measured(side.run, total, np.asarray(~(norms < 0).any(0)), True, field)


def _scalars(field: Field) -> tuple[measures.Array, measures.Array] | None:
    series, component = field.series, field.type
    if getattr(component, "shape", None) != () or component.dtype.kind in "Uc":  # type: ignore[attr-defined]
        return None
    if series.stack is not None:
        return series.stack.astype(np.float64), np.ones(series.count, bool)
    rows = [series.row(at) for at in range(series.count)]
    known = np.array([isinstance(row, np.ndarray) for row in rows], bool)
    numbers = [float(row) if isinstance(row, np.ndarray) else np.nan for row in rows]
    return (np.array(numbers), known) if known.any() else None


def measure_rounds(
    steps: Sequence[tuple[Run, Step]], field: str | int | None, inputs: bool
) -> list[Measured]:
    """Of the latest computation that has the step. A round in which it has no value is left out.

    Of a round that a resumed training ran again, the later call counts, as it does for `round=`.
    """
    computation = steps[-1][0].computation
    by_round = {run.round: (run, step) for run, step in steps if run.computation == computation}
    sides, absence = [], None
    for number in sorted(by_round):
        try:
            sides.append(client_side(*by_round[number], inputs))
        except MissingValueError as error:
            absence = error
    if absence and not sides:
        raise absence
    # One field for all rounds, as a call that got furthest shows it.
    field = max(sides, key=lambda side: len(side.run.steps)).quantity(field)
    return [measure(side, field) for side in sides]
