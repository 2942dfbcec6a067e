"""Runs a traced computation on localhost workers, with nothing but the installed wheel.

Its argument is the checkout's folder of notebooks, which the wheel must have too.
"""

import subprocess
import sys
from pathlib import Path

import numpy as np

import fedlab as fl

assert fl.__file__.startswith(sys.prefix), f"fedlab came from {fl.__file__}"

double = fl.tf_computation(lambda x: 2 * x, np.float32)


@fl.federated_computation(fl.type_at_clients(np.float32))
def mean_of_doubles(readings: fl.Value) -> fl.Value:
    return fl.federated_mean(fl.federated_map(double, readings))


with fl.contexts.localhost(workers=2), fl.trace() as trace:
    assert mean_of_doubles([1.0, 2.0, 6.0]) == 6.0

assert len({executor.pid for executor in trace.executors.values()}) == 3
for picture in (trace.tree(), trace.placements(), trace.calls()):
    assert "<svg" in picture.svg
assert "mean_of_doubles" in trace._repr_html_()  # The templates are in the wheel,
assert trace.explore().cursor == 0  # and so is the widget's script.
trace.save("run.fedtrace")
command = Path(sys.prefix, "bin", "fedlab")
subprocess.run([command, "view", "run.fedtrace"], check=True)
assert "mean_of_doubles" in Path("run.html").read_text("utf-8")
subprocess.run([command, "tutorials", "course"], check=True)
assert {path.name: path.read_bytes() for path in Path("course").iterdir()} == {
    path.name: path.read_bytes() for path in Path(sys.argv[1]).glob("*.ipynb")
}
assert "Not yet" in fl.course.check("first/warmest", mean_of_doubles)._repr_html_()
assert fl.datasets.from_csv and fl.learning.fed_avg  # They need no extra to be imported.
try:
    fl.contexts.iree()
except ImportError as error:
    assert "pip install" in str(error)
else:
    raise AssertionError("IREE is an extra, and should be absent here.")
print("The wheel works.")
