"""Federated programs on the kernel alone. `test_kernel.py` runs this in a new process."""

import sys

import numpy as np
import pytest

from fedlab.kernel import call_state, plain
from fedlab.kernel.observer import Observer
from fedlab.kernel.plain import NumpyFunction
from fedlab.language import ir, operators, structure
from fedlab.language.errors import ClientError
from fedlab.language.types import FunctionType, type_at_clients, type_at_server

FLOAT = np.float32
AT_SERVER, AT_CLIENTS = type_at_server(FLOAT), type_at_clients(FLOAT)
READINGS = ir.Reference("readings", AT_CLIENTS)


def use(operator, result, *operands):
    argument = operands[0] if len(operands) == 1 else ir.Struct(operands)
    function = ir.Intrinsic(operator.uri, FunctionType(argument.type_signature, result))
    return ir.Call(function, argument)


def run(body, readings):
    program = ir.Lambda(READINGS.name, AT_CLIENTS, body)
    return plain.run(program, list(map(FLOAT, readings)), len(readings))


def checked_root(x):
    if x < 0:
        raise ValueError("negative reading")
    return np.sqrt(x)


root = NumpyFunction("root", checked_root, FunctionType(FLOAT, FLOAT))
roots = use(operators.MAP, AT_CLIENTS, root, READINGS)
mean = use(operators.MEAN, AT_SERVER, READINGS)
assert run(roots, [4, 9]) == [2, 3]
assert run(use(operators.MEAN, AT_SERVER, roots), [4, 16]) == 3
assert run(use(operators.WEIGHTED_MEAN, AT_SERVER, roots, READINGS), [1, 9]) == FLOAT(2.8)
assert run(use(operators.MAX, AT_SERVER, READINGS), [-4, -1]) == -1
assert run(use(operators.SUM, AT_SERVER, READINGS), []) == 0

gap = NumpyFunction("gap", lambda pair: (pair[0] - pair[1]) ** 2, FunctionType([FLOAT] * 2, FLOAT))
sent = use(operators.BROADCAST, type_at_clients(FLOAT, all_equal=True), mean)
pairs = use(operators.ZIP_AT_CLIENTS, type_at_clients([FLOAT] * 2), READINGS, sent)
variance = use(operators.MEAN, AT_SERVER, use(operators.MAP, AT_CLIENTS, gap, pairs))
assert structure.flatten(run(ir.Struct([mean, variance]), [1, 2, 3, 6])) == [3, 3.5]

with pytest.raises(ClientError, match="root failed on clients 0, 2: ValueError: negative"):
    run(roots, [-1, 1, -1])


class Steps(Observer):
    def __init__(self):
        self.seen = []

    def step(self, summary, where):
        self.seen.append(summary.operator or summary.kind)
        return super().step(summary, where)


with call_state.changed(observer=(steps := Steps())):
    run(mean, [1])
assert steps.seen == ["argument", "federated_mean", "result"]

print(*sorted({name.split(".")[1] for name in sys.modules if name.startswith("fedlab.")}))
print(*sorted({"tensorflow", "grpc", "keras"} & sys.modules.keys()), "no others")
