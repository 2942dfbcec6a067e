"""Where the code of a Python step goes, and where it does not."""

import importlib
import random
import subprocess
import sys
import threading
import warnings

import numpy as np
import pytest
from IPython.core.interactiveshell import InteractiveShell

import fedlab as fl
from fedlab.wire import programs
from tests.python_steps import steps
from tests.support.programs import FLOATS
from tests.workers.test_command import ROOT, started


def mapped(step):
    return fl.federated_computation(lambda x: fl.federated_map(step, x), FLOATS)


CELL = """
import dataclasses, numpy as np, fedlab as fl
rate = 2
halve = fl.tf_computation(lambda x: x / 2, np.float32)
@dataclasses.dataclass
class Pair:
    scaled: float
    half: float
def share(x):
    return rate / int(x)
@fl.python_computation(np.float32, returns=Pair(np.float32, np.float32))
def step(x):
    return Pair(share(x), halve(x))
"""


def test_a_cells_function_reads_its_globals_at_each_call_and_is_cited(localhost):
    shell = InteractiveShell.instance()
    try:
        shell.run_cell(CELL, store_history=True).raise_error()
        program, pair = mapped(shell.user_ns["step"]), shell.user_ns["Pair"]
        assert program([1.0, 2.0]) == [pair(2, 0.5), pair(1, 1)]
        shell.run_cell("rate = 4")
        assert program([1.0, 2.0]) == [pair(4, 0.5), pair(2, 1)]
        with pytest.raises(fl.ClientError, match=r"In\[\d+\], line \d+: return rate / int"):
            program([1.0, 0.0])
    finally:
        InteractiveShell.clear_instance()


def test_each_call_has_the_drivers_variables_whatever_the_worker_ran_before(localhost):
    class Settings:
        rate = 0

    calls = []
    step = fl.python_computation(
        lambda x: calls.append(x) or Settings.rate * len(calls), np.float32, returns=np.float32
    )
    for rate in (1, 2, 1, 2, 1, 1):
        Settings.rate = rate
        assert mapped(step)([0.0]) == [rate]


def test_a_workers_own_copy_of_a_module_is_warned_of_when_it_differs(tmp_path, monkeypatch):
    early, late = tmp_path / "early_helper.py", tmp_path / "late_helper.py"
    for file in early, late:
        file.write_text("RATE = 2\n", encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    helper = importlib.import_module(early.stem)

    @fl.python_computation(np.float32, returns=np.float32)
    def step(x):
        import late_helper

        return helper.RATE * late_helper.RATE

    with fl.contexts.localhost(1), warnings.catch_warnings(action="error"):
        assert mapped(step)([0.0]) == [4]
        for file in late, early:
            file.write_text("RATE = 30\n", encoding="utf-8")
            with pytest.warns(UserWarning, match=f"still runs {file.name} as it was before"):
                mapped(step)([0.0])
            file.write_text("RATE = 2\n", encoding="utf-8")
            assert mapped(step)([0.0]) == [4]
        helper.RATE = 5
        with pytest.warns(UserWarning, match="uses early_helper.RATE = 2, and not 5"):
            mapped(step)([0.0])


def test_a_step_of_a_module_differs_if_only_a_constant_beside_it_does(tmp_path, monkeypatch):
    text = "import fedlab\nRATE = {}\nstep = fedlab.python_computation(lambda x: RATE * x, float)\n"
    file = tmp_path / "edited_steps.py"
    file.write_text(text.format(2), encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    module = importlib.import_module(file.stem)
    message = fl.framework.serialize_computation(module.step)
    file.write_text(text.format(30), encoding="utf-8")
    importlib.reload(module)
    with pytest.raises(ValueError, match="another version of the module edited_steps"):
        fl.framework.deserialize_computation(message)


def test_what_a_worker_cannot_do_is_said(localhost):
    lock = threading.Lock()
    with pytest.raises(TypeError, match=r"lambda cannot be sent to a worker.*lock"):
        mapped(fl.python_computation(lambda x: lock.locked(), np.float32))([1.0])
    stops = mapped(fl.python_computation(lambda x: breakpoint() or x, np.float32))
    with pytest.warns(UserWarning, match=r"On clients 0, 1, breakpoint\(\) cannot stop"):
        assert stops([1.0, 2.0]) == [1, 2]


@pytest.mark.parametrize("make", [np.random.default_rng, np.random.RandomState, random.Random])
def test_a_generator_that_each_worker_would_copy_is_warned_of_once(localhost, make):
    outside = make(0)
    noisy = mapped(fl.python_computation(lambda x: outside.random(), np.float32))
    with pytest.warns(UserWarning, match="draw the same numbers") as caught:
        drawn = noisy([0.0, 0.0]), noisy([0.0, 0.0])
    assert len(caught) == 1 and drawn[0][0] == drawn[0][1]
    with warnings.catch_warnings(action="error"):
        assert len({*mapped(fl.python_computation(lambda x: make().random()))([0.0, 0.0])}) == 2


def test_a_fedlab_worker_runs_only_the_steps_of_its_modules(monkeypatch):
    unnamed = fl.python_computation(lambda x: x, np.float32)
    with (
        started("--import", steps.__name__) as (_, at, token),
        fl.contexts.remote(at, token=token) as context,
    ):
        assert mapped(steps.double)([1.0, 2.0]) == [(2, False), (4, False)]
        assert mapped(steps.stop)([1.0]) == [1]  # It has no terminal for a debugger.
        with pytest.raises(ValueError, match=f"fedlab worker --import {__name__}"):
            mapped(elsewhere)([1.0])
        with pytest.raises(TypeError, match="goes only to workers that the context started"):
            mapped(unnamed)([1.0])
        monkeypatch.setattr(steps, "double", changed)
        monkeypatch.setattr(
            changed.to_building_block().load().function, "__module__", steps.__name__
        )
        with pytest.raises(ValueError, match="another version of the module"):
            mapped(changed)([1.0])
        monkeypatch.setattr(context.workers[0]._stub, "takes_code", True)
        with pytest.raises(ValueError, match="runs no code that it is sent"):
            mapped(unnamed)([1.0])


elsewhere = fl.python_computation(lambda x: x, np.float32)
changed = fl.python_computation(lambda x: (3 * x, False), np.float32)


def test_a_serialized_step_is_its_name_and_no_pickle_is_loaded():
    message = fl.framework.serialize_computation(steps.double)
    assert not message.python.pickle
    assert fl.framework.deserialize_computation(message)(2.0)[0] == 4
    with_code = programs.serialize_node(steps.double.to_building_block(), with_code=True)
    with pytest.raises(ValueError, match="runs no code that it is sent"):
        fl.framework.deserialize_computation(with_code)


def test_python_steps_alone_import_no_tensorflow_here_or_in_a_worker(tmp_path):
    command = [sys.executable, "-m", "tests.python_steps.without_tensorflow", tmp_path]
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "[client 'b'] saw 10" in done.stdout
