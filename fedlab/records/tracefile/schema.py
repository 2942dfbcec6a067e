"""How each field of each record is written in a trace file. docs/files.md says the same in words.

To add a field, give it a default in its dataclass and a line here: older files then still open.
A field may never change its meaning or its form, unless `VERSION` goes up.
"""

import collections
from collections.abc import Hashable, Sequence
from typing import get_args

import numpy as np

from fedlab.language.errors import ClientFailure
from fedlab.language.programs.steps import StepKind
from fedlab.language.source import SourceLine
from fedlab.records.budget import Dropped
from fedlab.records.captured.packing import MAX_ROWS, Json
from fedlab.records.captured.values import Captured, Origin, StepValues
from fedlab.records.model import OPS, Event, ExecutorRecord, Printed, Run, Span, Step
from fedlab.records.summaries.training import Layer, RoundSummary
from fedlab.records.tracefile import codecs
from fedlab.records.tracefile.codecs import Codec, Reader, Writer, many, optional, pairs, pooled
from fedlab.records.tracefile.labels import read_label
from fedlab.records.tracefile.type_json import read_type, write_type

VERSION = 2
MANIFEST, TOTALS, TENSORS = "fedtrace.json", "dropped.json", "tensors"

FIELDS: dict[type, dict[str, Codec]] = {}


def _record(kind: type, /, **fields: Codec) -> Codec:
    FIELDS[kind] = fields
    return codecs.record(kind, fields)


def _read_range(found: Json, reader: Reader) -> range:
    start, stop = (POSITION.read(end, reader) for end in codecs.checked(found, list))
    return range(start, stop)


def _write_clients(labels: Sequence[Hashable], writer: Writer) -> Json:
    if isinstance(labels, range) and labels == range(len(labels)):
        return {"count": len(labels)}
    return LABELS.write(labels, writer)


def _read_clients(found: Json, reader: Reader) -> Sequence[Hashable]:
    if isinstance(found, dict):
        return range(POSITION.read(found["count"], reader))
    return LABELS.read(found, reader)


TEXT = codecs.plain(str)
FLAG = codecs.plain(bool)
ID = codecs.number(int, -(2**64), 2**64)
COUNT = codecs.number(int, 0, 2**62)
POSITION = codecs.number(int, 0, MAX_ROWS)
TIME = codecs.number(float, 0, 1e11)
OP = codecs.one_of(OPS)
OP_COUNTS = pairs(OP, COUNT, collections.Counter)
PLACEMENT = codecs.one_of(("server", "clients", None))
STEP_KIND = codecs.one_of([kind for literal in get_args(StepKind) for kind in get_args(literal)])
RANGE = Codec(lambda span, _: [span.start, span.stop], _read_range)
LABEL = Codec(lambda label, writer: writer.labels.write(label), lambda found, _: read_label(found))

ARRAY = Codec(
    lambda array, writer: writer.packer.array(np.asarray(array)),
    lambda found, reader: reader.unpacker.array(found),
)
# JSON has no NaN.
REAL = Codec(lambda real, _: repr(float(real)), lambda found, _: float(codecs.checked(found, str)))

NAME = pooled("texts", TEXT)
LABELS = pooled("labels", many(LABEL, tuple))
SOURCE = optional(pooled("sources", _record(SourceLine, file=TEXT, line=ID, text=TEXT)))
TYPE = pooled("types", Codec(lambda spec, _: write_type(spec), lambda found, _: read_type(found)))
SERIES = pooled(
    codecs.OF_ONE_CALL,
    Codec(
        lambda series, writer: writer.packer.series(series),
        lambda found, reader: reader.unpacker.series(found),
    ),
    merge_equal=False,  # That two steps share a series says that one handed it to the other.
)

EVENT = _record(
    Event,
    id=ID,
    parent=optional(ID),
    op=OP,
    executor=NAME,
    step=optional(ID),
    placement=PLACEMENT,
    clients=LABELS,
    positions=RANGE,
    thread=NAME,
    start=TIME,
    end=TIME,
    source=SOURCE,
    label=optional(NAME),
    type=optional(NAME),
    bytes=optional(COUNT),
    error=optional(NAME),
)
EXECUTOR = _record(
    ExecutorRecord,
    id=TEXT,
    kind=TEXT,
    parent=optional(TEXT),
    process=TEXT,
    pid=ID,
    thread=TEXT,
    placement=PLACEMENT,
    positions=RANGE,
    detail=TEXT,
    counts=OP_COUNTS,
    failed=FLAG,
    bytes_sent=COUNT,
    bytes_received=COUNT,
)
FAILURE = _record(ClientFailure, position=POSITION, client=LABEL, message=TEXT, source=SOURCE)
PRINTED = _record(Printed, position=optional(POSITION), text=TEXT, to_stdout=FLAG)
STEP = _record(
    Step,
    id=ID,
    name=TEXT,
    kind=STEP_KIND,
    operator=optional(TEXT),
    function=optional(TEXT),
    parent=optional(ID),
    operand_type=optional(NAME),
    result_type=NAME,
    operand_placement=PLACEMENT,
    result_placement=PLACEMENT,
    source=SOURCE,
    start=TIME,
    end=TIME,
    inputs=many(ID, tuple),
    error=optional(TEXT),
    error_source=SOURCE,
    failures=many(FAILURE, tuple),
    printed=many(PRINTED, tuple),
    paths=many(NAME, tuple),
)
SPAN = _record(Span, name=TEXT, start=TIME, end=TIME, error=optional(TEXT))
CAPTURED = _record(Captured, type=TYPE, series=many(SERIES, tuple))
ORIGIN = _record(
    Origin,
    operation=TEXT,
    source=SOURCE,
    from_dataset=FLAG,
    element=TEXT,
    may_differ=FLAG,
    accumulated=TEXT,
    batch=TEXT,
)
STEP_VALUES = _record(
    StepValues,
    input=optional(CAPTURED),
    output=optional(CAPTURED),
    origins=pairs(ID, optional(ORIGIN)),
)
LAYER = _record(Layer, name=TEXT, size=COUNT, is_trainable=FLAG)
SUMMARY = _record(
    RoundSummary,
    answered=ARRAY,
    examples=ARRAY,
    metrics=pairs(NAME, ARRAY),
    pooled=pairs(NAME, REAL),
    layers=pooled("layers", many(LAYER, tuple)),
    norms=optional(ARRAY),
    sketches=optional(ARRAY),
    population=LABELS,
    weights=pooled("layers", many(LAYER, tuple)),
    model_norms=optional(ARRAY),
    frozen=many(NAME, tuple),
    seconds=optional(ARRAY),
)
RUN = _record(
    Run,
    name=TEXT,
    signature=NAME,
    computation=ID,
    round=COUNT,
    training_round=optional(COUNT),
    after_round=optional(COUNT),
    is_reported=FLAG,
    context=TEXT,
    source=SOURCE,
    clients=Codec(_write_clients, _read_clients),
    clients_from=TEXT,
    dropped_out=LABELS,
    start=TIME,
    end=TIME,
    error=optional(TEXT),
    spans=many(SPAN),
    steps=many(STEP),
    executors=pairs(TEXT, EXECUTOR),
    events=many(EVENT),
    step_values=pairs(ID, STEP_VALUES),
    summary=optional(SUMMARY),
)
DROPPED = _record(
    Dropped, runs=COUNT, counts=OP_COUNTS, payloads=pairs(TEXT, COUNT, collections.Counter)
)

# From version 2 on, a call is in three parts. The first two are read only when they are used.
EVENTS = codecs.columns(Event, FIELDS[Event])
ON_DEMAND = ("events", "steps", "executors", "step_values")
PARTS = {
    "events": codecs.record(Run, {"name": TEXT, "events": EVENTS}),
    "steps": codecs.record(Run, {name: FIELDS[Run][name] for name in ("name", *ON_DEMAND[1:])}),
    "call": codecs.record(Run, {k: v for k, v in FIELDS[Run].items() if k not in ON_DEMAND}),
}
