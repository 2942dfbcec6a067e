import base64
import collections
import dataclasses
import enum
import gzip
import math
import re
import typing
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import fedlab as fl
from fedlab.records.captured.series import Series
from fedlab.records.captured.values import Captured, StepValues, all_series
from fedlab.records.log import RunLog
from fedlab.records.model import Run, Step
from fedlab.records.summaries.training import Layer, RoundSummary
from fedlab.records.tracefile import codecs, schema


def installed(context):
    return fl.framework.get_context_stack().install(context)


def holding(member, stack, labels=None):
    """A trace whose one step is the argument `x`."""
    spec = fl.type_at_clients(member)
    step = Step(1, "x", "argument", None, None, None, None, str(spec), None, "clients", None, 0, 0)
    stacks = stack if isinstance(stack, list) else [stack]
    value = Captured(spec, tuple(Series(len(one), stack=one) for one in stacks))
    clients = labels or range(len(stacks[0]))
    run = Run("f", clients=clients, steps=[step], step_values={1: StepValues(output=value)})
    return fl.Trace(RunLog.of([run]))


def test_the_file_carries_every_field_of_every_record():
    live_only = {StepValues: {"function", "function_keeps", "had_function"}, Run: {"replayer"}}
    for kind, carried in schema.FIELDS.items():
        names = {field.name for field in dataclasses.fields(kind)}
        lacking = names - carried.keys() - live_only.get(kind, set())
        assert not lacking, f"Add {lacking} of {kind.__name__} to schema.py and docs/files.md."
    packed = {"count", "shared", "stack", "rows", "missing", "saved_summary"}
    assert {field.name for field in dataclasses.fields(Series)} == packed, "See packing.py."


@pytest.mark.parametrize("name", ["batched", "localhost", "reference"])
def test_a_loaded_trace_answers_as_the_live_one(name, shared_contexts, story, reopened, tmp_path):
    with installed(shared_contexts(name)):
        live = story()
    loaded = reopened(live)
    for mine, theirs in zip(live.runs, loaded.runs, strict=True):
        assert dataclasses.replace(mine, step_values={}) == dataclasses.replace(
            theirs, step_values={}
        )
        assert len(all_series(mine.step_values)) == len(all_series(theirs.step_values))
    np.testing.assert_equal(loaded.client_values("train"), live.client_values("train"))
    assert repr(loaded.first_nonfinite()) == repr(live.first_nonfinite())
    assert loaded.diff(live) is None and live.diff(loaded) is None
    for ask in (
        lambda trace: trace.client_table("train"),
        lambda trace: trace.outliers(round=2),
        fl.Trace.traffic,
        fl.Trace.to_dataframe,
    ):
        pd.testing.assert_frame_equal(ask(loaded), ask(live), check_exact=True)
    for view in ("tree", "placements", "calls", "server_view"):
        assert getattr(loaded, view)().dot == getattr(live, view)().dot
    for draw in (fl.Trace.timeline, lambda trace: trace.heatmap("train")):
        assert draw(loaded).text == draw(live).text
        assert name != "localhost" or draw(loaded).svg == draw(live).svg
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == (tmp_path / "saved.fedtrace").read_bytes()


def test_what_a_cap_dropped_is_still_known(shared_contexts, reopened):
    total = fl.federated_computation(
        lambda x: fl.federated_sum(x), fl.type_at_clients((tf.float32, [40_000]))
    )
    with installed(shared_contexts("flat")), fl.trace(max_bytes=2**20) as live:
        for number in range(25):
            total([np.full(40_000, number, np.float32)] * 2)
    loaded = reopened(live)
    assert loaded._log.dropped == live._log.dropped and live._log.dropped.runs
    assert (loaded.counts, loaded.dropped_events) == (live.counts, live.dropped_events)
    assert loaded.traffic().attrs == live.traffic().attrs
    pd.testing.assert_frame_equal(loaded.client_table("x"), live.client_table("x"))
    with pytest.raises(fl.MissingValueError, match="dropped"):
        loaded.client_values("x", round=loaded.runs[0].round)


@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_every_dtype_keeps_its_bits(reopened, shape):
    dtypes = [np.dtype(code) for code in "?bhilBHILefdFD"] + [np.dtype(ml_dtypes.bfloat16)]
    count = 2 * math.prod(shape)
    noise = np.random.default_rng(0).bytes(16 * count)  # With NaNs of many kinds among it.
    stacks = [np.frombuffer(noise, dtype, count).reshape(2, *shape) for dtype in dtypes]
    stacks.append(np.resize(np.array([b"", b"\x00\xff\x00"], object), (2, *shape)))
    member = [(dtype, shape) for dtype in (*dtypes, str)]
    loaded = all_series(reopened(holding(member, stacks)).runs[0].step_values)
    for series, stack in zip(loaded, stacks, strict=True):
        assert (series.stack.dtype, series.stack.shape) == (stack.dtype, stack.shape)
        exact = np.ndarray.tolist if stack.dtype == object else np.ndarray.tobytes
        assert exact(series.stack) == exact(stack)


class Pair(typing.NamedTuple):
    a: object


@dataclasses.dataclass
class Record:
    a: object


@pytest.mark.parametrize(
    ("member", "kind"),
    [
        ({"a": np.int32}, dict),
        (collections.OrderedDict(a=np.int32), collections.OrderedDict),
        ([np.int32], list),
        ((np.int32,), tuple),
        (Pair(np.int32), dict),
        (Record(np.int32), dict),
    ],
)
def test_containers_come_back_by_kind(reopened, member, kind):
    value = reopened(holding(member, np.array([5], np.int32))).client_values("x")[0]
    assert type(value) is kind and value["a" if issubclass(kind, dict) else 0] == 5


def test_labels_keep_their_types(reopened):
    labels = ("a", "", "\ud800<b>\x00", 2**70, True, None, 2.5, math.inf, math.nan, b"\xff", ())
    labels += ((3, ("a", None)), np.int64(7), np.uint8(8), np.float32(0.1), np.str_("n"), np.False_)
    loaded = reopened(holding(np.int32, np.arange(len(labels), dtype=np.int32), labels))
    assert repr(loaded.runs[0].clients) == repr(labels)
    assert loaded.client_values("x", clients=labels) == dict(zip(labels, range(99), strict=False))


def test_who_dropped_out_is_kept(reopened):
    trace = fl.Trace(RunLog.of([Run("f", clients=("ann",), dropped_out=("bo", 7))]))
    assert reopened(trace).runs[0].dropped_out == ("bo", 7)


def test_the_summary_of_a_round_is_kept_unless_values_are_left_out(reopened):
    summary = RoundSummary(
        answered=np.array([True, True]),
        examples=np.array([3, 0]),
        metrics={"loss": np.array([0.5, np.nan])},
        pooled={"loss": math.inf, "recall": 0.1},
        layers=(Layer("norm/mean", 4, is_trainable=False),),
        norms=np.array([[1.0], [np.inf]]),
        sketches=np.full((2, 3), 1e30, np.float32),
        population=("ann", "bo", 7),
    )
    trace = fl.Trace(RunLog.of([Run("f", clients=("ann", 7), summary=summary)]))
    assert repr(reopened(trace).runs[0].summary) == repr(summary)
    assert reopened(trace, values=False).runs[0].summary is None


def test_other_labels_become_distinct_text(reopened):
    class Site:
        def __str__(self):
            return "site"

    colour = enum.Enum("Colour", "RED")
    labels = (Site(), "site", Site(), colour.RED, (Site(),), np.datetime64("2020-01-02"))
    loaded = reopened(holding(np.int32, np.arange(6, dtype=np.int32), labels))
    texts = ("site (2)", "site", "site (3)", "Colour.RED", ("site (4)",), "2020-01-02")
    assert loaded.runs[0].clients == texts


NUMBER, WORD = 8675309.0, "swordfish"


@pytest.fixture(scope="module")
def secretive(shared_contexts):
    @fl.tf_computation(tf.float32, tf.string)
    def echo(number, word):
        tf.print(number, word)
        return {"vector": tf.stack([number, 0.0]), "word": word, "bad": tf.sqrt(-number)}

    @fl.federated_computation(fl.type_at_clients(tf.float32), fl.type_at_clients(tf.string))
    def tell(numbers, words):
        return fl.federated_sum(fl.federated_map(echo, (numbers, words)).vector)

    with installed(shared_contexts("flat")), fl.trace() as trace:
        tell({"ann": NUMBER}, {"ann": WORD})
    return trace


def leaks(path):
    content = path.read_bytes()
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            content = b"".join(map(archive.read, archive.namelist()))
    for packed in re.findall(rb"H4sI[\w+/=]+", content):  # A report's data is gzip in base64.
        content += gzip.decompress(base64.b64decode(packed))
    forms = [np.float32(NUMBER).tobytes(), np.float64(NUMBER).tobytes(), WORD.encode()]
    # A shorter pattern would sometimes match a time, an id or a coordinate.
    as_text = re.findall(rb"8,?675,?309|8\.6(?:8|75\d*)e\+?0?6", content)
    return [form for form in forms if form in content] + as_text


@pytest.mark.parametrize("name", ["a.fedtrace", "a.html", "a.json"])
def test_without_values_no_secret_is_in_the_file(secretive, tmp_path, name):
    secretive.save(tmp_path / name)
    assert leaks(tmp_path / name) or name == "a.json"  # Chrome's format never has values.
    secretive.save(tmp_path / name, values=False)
    assert not leaks(tmp_path / name)
    assert secretive.client_values("numbers") == {"ann": NUMBER}


def test_without_values_sizes_and_nans_are_still_known(secretive, reopened):
    loaded = reopened(secretive, values=False)
    assert repr(loaded.first_nonfinite()) == repr(secretive.first_nonfinite())
    pd.testing.assert_frame_equal(loaded.traffic(), secretive.traffic())
    assert "echo.vector" in loaded.server_view().text
    for ask in (loaded.client_values, loaded.heatmap):
        with pytest.raises(fl.MissingValueError, match="saved without values"):
            ask("echo")


def test_an_empty_trace(reopened):
    assert reopened(fl.Trace(RunLog())).runs == []


def test_the_manual_lists_every_field():
    page = (Path(__file__).parents[2] / "docs/files.md").read_text()
    for kind, carried in schema.FIELDS.items():
        [row] = [line for line in page.splitlines() if line.startswith(f"| {kind.__name__} |")]
        assert [name for name in carried if f"`{codecs.KEYS.get(name, name)}`" not in row] == []
