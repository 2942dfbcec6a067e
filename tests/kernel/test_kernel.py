import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fedlab as fl


def test_programs_run_on_the_kernel_alone():
    program = Path(__file__).with_name("program.py")
    ended = subprocess.run([sys.executable, program], capture_output=True, text=True)
    assert ended.stdout.splitlines() == ["kernel language", "no others"], ended.stderr


class Described(fl.framework.EagerTFExecutor):
    def describe(self):
        return "mine"


class Counting(fl.framework.EagerTFExecutor):
    async def create_call(self, fn, arg=None):
        return await super().create_call(fn, arg)


@pytest.mark.parametrize(("leaf", "calls"), [(Described, 1), (Counting, 6)])
def test_a_leaf_that_overrides_an_operation_gets_one_for_each_client(leaf, calls):
    double = fl.tf_computation(lambda x: 2 * x)
    program = fl.federated_computation(
        lambda values: fl.federated_map(double, values), fl.type_at_clients(np.int32)
    )
    factory = fl.framework.local_executor_factory(clients_per_thread=6, leaf_executor_fn=leaf)
    with fl.framework.ExecutionContext(factory), fl.trace() as trace:
        assert program(list(range(6))) == [0, 2, 4, 6, 8, 10]
    executors = trace.runs[0].executors.values()
    assert sum(e.counts["create_call"] for e in executors if e.kind == leaf.__name__) == calls
