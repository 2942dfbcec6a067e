"""The magics, in a real kernel."""

import dataclasses
import os
import re

import pytest
from jupyter_client.manager import start_new_kernel

# TensorFlow takes twice as long to import if it finds these.
WITHOUT_EXTRAS = """
import gc, sys
sys.modules.update(jax=None, scipy=None, sklearn=None, h5py=None)
gc.set_threshold(100_000)
"""
SETUP = """
import tensorflow as tf
import fedlab as fl

@fl.tf_computation(tf.float32)
def root(x):
    tf.Assert(x >= 0, ["negative reading"])
    return tf.sqrt(x)

@fl.federated_computation(fl.type_at_clients(tf.float32))
def mean_root(readings):
    return fl.federated_mean(fl.federated_map(root, readings))
"""


@dataclasses.dataclass
class Cell:
    status: str
    outputs: list

    def of(self, kind):
        return [content for output_kind, content in self.outputs if output_kind == kind]

    @property
    def result(self):
        assert self.status == "ok", self.of("error")[0]["evalue"]
        (result,) = self.of("execute_result")
        return result["data"]["text/plain"]

    def stream(self, name):
        return "".join(content["text"] for content in self.of("stream") if content["name"] == name)


@pytest.fixture(scope="module")
def run():
    # With PYTEST_CURRENT_TEST set, ipykernel would not show what C++ code writes.
    hidden = ("TF_CPP_MIN_LOG_LEVEL", "PYTEST_CURRENT_TEST")
    manager, client = start_new_kernel(env={k: v for k, v in os.environ.items() if k not in hidden})

    def execute(code, *typed):
        messages, answers = [], iter(typed)

        def hear(message):
            messages.append(message)
            if "press Stop" in message["content"].get("text", ""):
                manager.interrupt_kernel()

        reply = client.execute_interactive(
            code,
            output_hook=hear,
            allow_stdin=True,
            stdin_hook=lambda _: client.input(next(answers)),
            timeout=120,
        )
        kinds = ("stream", "display_data", "update_display_data", "execute_result", "error")
        outputs = [(m["msg_type"], m["content"]) for m in messages if m["msg_type"] in kinds]
        return Cell(reply["content"]["status"], outputs)

    execute(WITHOUT_EXTRAS)
    assert execute("%load_ext fedlab").outputs == []
    assert execute(SETUP).outputs == []
    yield execute
    client.stop_channels()
    manager.shutdown_kernel()


def test_one_line_switches_the_context_and_nothing_piles_up(run):
    """Its worker is a new Python. A fork would log at the level of whoever runs the tests."""
    count = "import psutil, threading; len(psutil.Process().children()), sum(t.name.startswith('fedlab') for t in threading.enumerate())"  # noqa: E501
    for line, name in [
        ("local --max-fanout 2", "local(max_fanout=2)"),
        ("remote --workers 1  # a comment", "localhost(workers=1)"),
        ("debug --default_num_clients=3", "thread_debug(default_num_clients=3)"),
    ]:
        cell = run(f"%fedlab {line}\nfloat(mean_root([4.0, 16.0]))")
        assert (cell.result, len(cell.outputs)) == ("3.0", 1), cell.outputs
        assert run("%fedlab").result == f"<fedlab context {name}>"
        assert run("fl.last_trace().runs[0].context").result == repr(name)
    assert run(count).result == "(0, 1)"


def test_the_history_holds_every_call_since_the_context_was_chosen(run):
    run("%fedlab local\nfor _ in range(3): mean_root([1.0])")
    assert run("[r.round for r in fl.history().runs]").result == "[1, 2, 3]"
    assert run("fl.last_trace().runs[0].round").result == "3"


def test_a_traced_cell_shows_its_result_and_then_a_static_picture(run):
    cell = run("%%fedlab_trace kept\nx = mean_root({'ann': 4.0})\nfloat(x)")
    assert [kind for kind, _ in cell.outputs] == ["execute_result", "display_data"]
    assert cell.result == "2.0"
    assert "data:image/svg+xml" in cell.of("display_data")[0]["data"]["text/html"]
    assert run("kept.steps, float(x)").result == "(['root', 'federated_mean'], 2.0)"
    assert re.fullmatch(
        r"In\[\d+\], line 2", run("print(kept.runs[0].source)").stream("stdout").strip()
    )
    assert run("%%fedlab_trace\nmean_root([4.0]);").of("execute_result") == []


def test_a_traced_cell_that_raises_still_draws_and_still_fails(run):
    cell = run("%%fedlab_trace failed\nmean_root({'ann': 4.0, 'bo': -1.0})")
    assert cell.status == "error"
    assert [kind for kind, _ in cell.outputs] == ["display_data", "error"]
    (error,) = cell.of("error")
    assert (error["ename"], "client 'bo'" in error["evalue"]) == ("ClientError", True)
    assert not re.search(r"run_cell_magic|\.py", "".join(error["traceback"]))
    assert run("failed.runs[0].steps[-1].failed_clients").result == "('bo',)"


def test_a_traced_cell_may_await_on_the_kernels_own_loop(run):
    run("import asyncio\nearlier = asyncio.ensure_future(asyncio.sleep(0.01, 9.0))")
    cell = run(
        "%%fedlab_trace waited\nx = mean_root([await earlier])\n"
        "async with asyncio.timeout(60):\n    mean_root([4.0])\nawait asyncio.sleep(0, float(x))"
    )
    assert [kind for kind, _ in cell.outputs] == ["execute_result", "display_data"]
    assert (cell.result, run("[r.source.line for r in waited.runs]").result) == ("3.0", "[2, 4]")
    cell = run("%%fedlab_trace\nawait asyncio.sleep(0)\nmean_root([-1.0])")
    assert [kind for kind, _ in cell.outputs] == ["display_data", "error"]
    assert not re.search(r"run_cell_magic|\.py", "".join(cell.of("error")[0]["traceback"]))
    run("%reload_ext fedlab")
    assert run("%%fedlab_trace\nawait asyncio.sleep(0, 5)").result == "5"


ENDLESS = """
@fl.tf_computation(tf.float32)
def spin(x):
    tf.print("press Stop")
    while x > 0:
        x = tf.abs(x)
    return x

endless = fl.federated_computation(lambda x: fl.federated_map(spin, x), fl.type_at_clients(float))
"""


def test_stop_in_a_traced_cell_is_no_failure_and_cites_the_users_line(run):
    run(ENDLESS)
    cell = run("%%fedlab_trace\nx = 1\nendless([4.0])")
    (error,) = cell.of("error")
    traceback = re.sub(r"\x1b\[[\d;]*m", "", "".join(error["traceback"]))
    assert error["ename"] == "KeyboardInterrupt" and "-> 3 endless([4.0])" in traceback
    assert not re.search(r"run_cell_magic|\.py", traceback.partition("-> 3 endless")[0])
    shown = cell.of("display_data")[0]["data"]["text/plain"]
    assert "spin was interrupted" in shown and "fail" not in shown
    assert re.search(r"Interrupted at In\[\d+\], line 3: endless", shown)
    run("t = fl.last_trace()\nviews = t.tree(), t.calls(None), t.timeline(), t.server_view()")
    assert run("[view for view in views if 'fail' in view.text + view.svg]").result == "[]"


def test_computations_can_be_defined_in_a_traced_cell(run):
    cell = run(
        "%%fedlab_trace\n\n@fl.tf_computation(tf.int32)\ndef size(x):\n"
        "    if x < 0:\n        x = -x\n    return x\nint(size(-3))"
    )
    assert (cell.result, cell.stream("stderr")) == ("3", "")


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("%fedlab cloud", "'cloud' is not a kind of context"),
        ("%fedlab local --workers 2", "--workers is not an option of local"),
        ("%fedlab remote --workers two", "invalid int value"),
        ("%fedlab local --max-fanout 1", "`max_fanout` must be at least 2"),
        ("%fedlab --max-fanout 2", "options need a context"),
        ("%fedlab local --eager", "--eager is not an option of local"),
        ("%fedlab local --max-bytes lots", "must be a size such as 512MiB or 2GB, got 'lots'"),
        ("%fedlab local --max-bytes 500", "`max_bytes` must be from"),
        ("%fedlab 'local", "No closing quotation"),
        ("%%fedlab_trace a b\n1", "'a b' is not a valid variable name"),
    ],
)
def test_a_usage_error_is_one_line_and_leaves_the_context(run, code, message):
    before = run("%fedlab").result
    cell = run(code)
    (line,) = cell.stream("stderr").splitlines()
    assert (cell.status, line.startswith("UsageError"), message in line) == ("error", True, True)
    assert run("%fedlab").result == before


def test_help(run):
    assert "--clients-per-thread" in run("%fedlab --help").stream("stdout")
    docs = "m = get_ipython().magics_manager.magics; m['line']['fedlab'].__doc__ + m['cell']['fedlab_trace'].__doc__"  # noqa: E501
    assert re.search(r"--workers.*also if the cell raises", run(docs).result)


@pytest.mark.parametrize(
    ("line", "in_tree"),
    [
        ("sizing", "SizingExecutor"),
        ("test", "EagerTFExecutor"),
        ("xla", "XlaExecutor"),
        ("iree", "IreeExecutor"),
        ("local --caching", "CachingExecutor"),
        ("reference", "no executor"),
    ],
)
def test_every_context_is_one_line_away_and_is_drawn(run, line, in_tree):
    cell = run(f"%fedlab {line}\nfloat(mean_root([4.0, 16.0]))")
    assert (cell.result, len(cell.outputs)) == ("3.0", 1)
    assert run("fl.last_trace().steps").result == "['root', 'federated_mean']"
    assert in_tree.lower() in run("fl.last_trace().tree()").result.lower()


def test_a_users_own_context_is_used_and_left_open(run):
    run("mine = fl.framework.ExecutionContext(fl.framework.local_executor_factory())")
    assert run("%fedlab mine\nfl.framework.get_context_stack().current is mine").result == "True"
    assert "takes no options" in run("%fedlab mine --max-fanout 2").stream("stderr")
    assert run("%fedlab local\nfloat(mine.invoke(mean_root, [4.0]))").result == "2.0"


TRAINING = """
@fl.tf_computation(tf.float32, tf.float32)
def train(w, x):
    gap = x - w
    if tf.executing_eagerly() and x == 2:
        breakpoint()
    return w + tf.math.log(gap) * 0.0

@fl.federated_computation(fl.type_at_server(tf.float32), fl.type_at_clients(tf.float32))
def one_round(w, data):
    return fl.federated_mean(fl.federated_map(train, (fl.federated_broadcast(w), data)))
"""


def test_a_nan_in_round_4_of_5_on_one_client_in_200_is_found_with_no_planning(run):
    run(f"%fedlab local\n{TRAINING}")
    run(
        "w = 0.0\nfor r in range(1, 6):\n"
        "    w = one_round(w, {f'c{i}': -1.0 if (r, i) == (4, 137) else 1.0 for i in range(200)})"
    )
    found = run("fl.history().first_nonfinite()").result
    assert "NaN in round 4 of one_round, on client 'c137': in the output of train." in found
    assert re.search(r"made by Log at In\[\d+\], line \d: return w \+ tf.math.log\(gap\)", found)
    inputs = run("fl.history().client_values('train', inputs=True, round=4)['c137']['x']")
    assert "-1.0" in inputs.result


def test_the_real_debugger_stops_in_eager_mode_and_opens_after_an_error(run):
    run(f"%fedlab debug --eager\n{TRAINING}")
    cell = run("float(one_round(0.5, [1.0, 2.0, 3.0]))", "p gap.numpy() * 100", "continue")
    assert (cell.result, "150.0" in cell.stream("stdout")) == ("0.5", True)
    run("one_round(0.5, [2.0, 2.0])", "quit")
    assert run("mean_root([4.0, -7.0])").status == "error"
    assert "-700.0" in run("%debug", "p x.numpy() * 100", "quit").stream("stdout")
    assert run("fl.history().replay('root', client=1)").status == "error"
    assert "-70.0" in run("%debug", "p x.numpy() * 10", "quit").stream("stdout")


def test_flags_set_the_historys_cap_and_stop_and_prints_reach_their_cell(run):
    run(f"%fedlab local --max-bytes 1GiB --stop-at-nonfinite\n{TRAINING}")
    assert run("fl.history().max_bytes == 2**30").result == "True"
    (error,) = run("one_round(0.0, [1.0, -1.0])").of("error")
    assert (error["ename"], "on client 1" in error["evalue"]) == ("NonFiniteError", True)
    cell = run(
        "say = fl.tf_computation(lambda x: (tf.print(x), x)[1], tf.int32)\n"
        "fl.federated_computation(lambda v: fl.federated_map(say, v), fl.type_at_clients(int))"
        "([5, 6]);"
    )
    assert cell.stream("stderr") == "[client 0] 5\n[client 1] 6\n"
    run("%fedlab local")


def test_the_progress_bar_is_one_output_that_is_replaced(run):
    cell = run("""
start = fl.federated_computation(lambda: fl.federated_value(0.0, fl.SERVER))
types = fl.type_at_server(tf.float32), fl.type_at_clients(tf.float32)
add = fl.federated_computation(lambda total, data: total + fl.federated_sum(data), *types)
training = fl.learning.train(fl.templates.IterativeProcess(start, add), {"ann": 1.0}, rounds=3)
""")
    (first,), last = cell.of("display_data"), cell.of("update_display_data")[-1]
    assert "0/3" in first["data"]["text/plain"] and "3/3" in last["data"]["text/plain"]
    assert first["transient"] == last["transient"] and not cell.stream("stdout")
