"""Programs written for TFF print the same under fedlab, with only the import changed.

Beside each program, a .out file holds what the real release printed; record.py rewrites it.
The comparison forgives only what docs/from-tff.md lists: `normalised` deals with the name of the
string dtype, show.py prints a plain dict sorted and a Dataset as a list, and `DELIBERATE` has the
rest.
"""

import math
import re
import runpy
from pathlib import Path

import pytest

import fedlab

HERE = Path(__file__).parent
PROGRAMS = sorted(HERE.glob("v*/*.py"))
TFF_IMPORT = "import tensorflow_federated as tff\n"
FLOAT = re.compile(r"(-?\d+(?:\.\d+(?:e[-+]?\d+)?|e[-+]?\d+))")

# What TFF printed, and what fedlab prints in its place.
DELIBERATE = {
    "v0_33/higher_order": [("from Python: raises TypeError", "from Python: float32(0.5)")],
    "v0_33/ragged_and_sparse": [("-> 'int32'(shape=None))", "-> int32[?])")],
    "v0_33/sizing": [("[tf.int32(3), tf.string], [tf.int32(5),", "[3, tf.string], [5,")],
    # The two releases spell these differently, and fedlab follows 0.87.
    "v0_33/types_tour": [
        ("TensorType(tf.float32, [None, 3])", "TensorType(np.float32, (None, 3))"),
        ("TensorType(tf.int32)", "TensorType(np.int32)"),
        ("TensorType(tf.bool)", "TensorType(np.bool_)"),
        ("tensor: [tf.float32,", "tensor: [float32,"),
    ],
    # A subclass of tuple, so that 0.33's `as_list()` works too.
    "v0_87/type_checks": [("tuple(None, 8, 8), tuple()", "Shape(None, 8, 8), Shape()")],
}


def normalised(output):
    """Returns the lines, with TFF 0.87's dtype `str` spelled `string`."""
    return re.sub(r"\bstr\b", "string", output).splitlines()


def agree(line, other):
    """Whether the lines are equal, apart from floats that are within 1e-4."""
    ours, theirs = FLOAT.split(line), FLOAT.split(other)
    return ours[::2] == theirs[::2] and all(
        math.isclose(float(a), float(b), rel_tol=1e-4, abs_tol=1e-4)
        for a, b in zip(ours[1::2], theirs[1::2])
    )


@pytest.mark.parametrize("program", PROGRAMS, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_prints_what_tff_printed(program, tmp_path, monkeypatch, capsys):
    source = program.read_text(encoding="utf-8")
    assert source.count(TFF_IMPORT) == 1
    ported = tmp_path / program.name
    ported.write_text(source.replace(TFF_IMPORT, "import fedlab as tff\n"), encoding="utf-8")
    monkeypatch.syspath_prepend(HERE)  # For show.py.
    try:
        runpy.run_path(str(ported), run_name="__main__")
    finally:
        fedlab.framework.set_default_context(None)

    printed = normalised(capsys.readouterr().out)
    text = program.with_suffix(".out").read_text(encoding="utf-8")
    for theirs, ours in DELIBERATE.get(f"{program.parent.name}/{program.stem}", []):
        assert theirs in text
        text = text.replace(theirs, ours)
    recorded = normalised(text)
    # Lines that agree are made equal, so that pytest's diff has only the real differences.
    for index, (ours, theirs) in enumerate(zip(printed, recorded)):
        if agree(ours, theirs):
            printed[index] = theirs
    assert "\n".join(printed) == "\n".join(recorded)
