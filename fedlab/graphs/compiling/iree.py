"""Compiles a graph with IREE, by way of the StableHLO that XLA makes of it."""

import dataclasses
import functools
import re
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedlab.graphs import quiet, tf
from fedlab.graphs.compiling import xla
from fedlab.graphs.compiling.xla import Program
from fedlab.graphs.compiling.xla_checks import Uncompilable
from fedlab.language import ir
from fedlab.language.errors import ComputationError
from fedlab.language.support import extras

_FLAGS = (
    "--iree-input-demote-f64-to-f32=false",
    "--iree-input-demote-i64-to-i32=false",
    "--iree-llvmcpu-target-cpu=generic",
)

_RANDOM = "use jax.random in a jax_computation, or pass the numbers in"
_REFUSED_OPS = {
    "rng": f"its random op would draw the same numbers on every call; {_RANDOM}",
    "rng_bit_generator": f"its random op would draw other numbers than its seed should; {_RANDOM}",
    "set_dimension_size": "a size depends on the value of a tensor",
    "scatter": "it scatters (as do a segment sum and a gather's gradient), which IREE does "
    "without checking the indices",
}
# A sort sets its result to the fixed size that it has already, by an op that IREE lacks.
_SAME_SIZE = re.compile(
    r"set_dimension_size (%[\w#]+), \S+ dim = \d+ : \((tensor<\w+>), tensor<i32>\) -> \2"
)
_GATHER = re.compile(
    r'"stablehlo\.gather"\(\S+, (?P<indices>%[\w#]+)\)'
    r".*start_index_map = \[(?P<axes>[\d, ]+)\].*slice_sizes = array<i64: (?P<window>[\d, ]+)>"
    r".* : \(tensor<(?P<sizes>(\d+x)+)\S+>, tensor<(?P<shape>(\d+x)*)(?P<element>u?i\d+)>\)"
)


@dataclasses.dataclass(frozen=True)
class BackendInfo:
    """What IREE compiles for (`target_name`), and what runs the result (`driver_name`)."""

    driver_name: str
    target_name: str


CPU = BackendInfo(driver_name="local-sync", target_name="llvm-cpu")


def _modules() -> tuple[Any, Any]:
    """IREE's compiler and runtime."""
    feature = "The IREE back end"
    return extras.require("iree.compiler", feature), extras.require("iree.runtime", feature)


def check_backend(backend: BackendInfo) -> None:
    compiler, runtime = _modules()
    for kind, name, known in [
        ("driver", backend.driver_name, runtime.query_available_drivers()),
        ("target", backend.target_name, _targets(compiler)),
    ]:
        if name not in known:
            raise ValueError(f"IREE has no {kind} {name!r}. It has {', '.join(sorted(known))}.")


@functools.cache
def _targets(compiler: Any) -> list[str]:
    return compiler.query_available_targets()  # It starts a process.


def compile_graph(
    graph: ir.TensorFlowGraph, inputs: Sequence[Any], backend: BackendInfo
) -> Program:
    """For tensors of the specs `inputs`."""
    compiler, runtime = _modules()
    try:
        binary = compiler.compile_str(
            _stablehlo(graph, inputs),
            input_type="stablehlo",
            target_backends=[backend.target_name],
            extra_args=list(_FLAGS),
        )
    except compiler.CompilerToolError as error:
        raise _explain(str(error)) from None
    main = runtime.load_vm_flatbuffer(binary, driver=backend.driver_name)["main"]
    lock = threading.Lock()  # A loaded module takes one call at a time.

    def program(tensors: Sequence[Any]) -> list[Any]:
        arrays = [np.asarray(tensor.numpy()) for tensor in tensors]
        with lock:
            try:
                results = main(*arrays)
            except (RuntimeError, ValueError, IndexError) as error:
                raise ComputationError(f"IREE failed: {error}") from None
            results = results if isinstance(results, tuple) else (results,)
            return [tf.constant(np.array(result.to_host())) for result in results]

    return program


def _stablehlo(graph: ir.TensorFlowGraph, inputs: Sequence[Any]) -> str:
    function = xla.jit(xla.with_checks(graph).function)
    try:
        with quiet.without_warnings():
            # Given tensors in place of specs, it would write their values into the program.
            text = function.experimental_get_compiler_ir(*inputs)(stage="stablehlo")
    except (TypeError, ValueError) as error:
        raise xla.explain(str(error)) from None
    text = _SAME_SIZE.sub(r"reshape \1 : (\2) -> \2", text)
    for op, cause in _REFUSED_OPS.items():
        if re.search(rf"hlo\.{op}\b", text):
            raise Uncompilable(cause)
    return "\n".join(_clamped(line, at) for at, line in enumerate(text.splitlines()))


def _clamped(line: str, number: int) -> str:
    """StableHLO says that a gather clamps its indices, but IREE's reads beyond the tensor."""
    if not re.search(r'= "?\w+hlo\.(dynamic_)?gather\b', line):
        return line
    found = _GATHER.search(line)
    if not found:
        raise Uncompilable("the indices of one of its gathers cannot be kept in range")
    sizes, window, axes = (_numbers(found[part]) for part in ("sizes", "window", "axes"))
    element, name = found["element"], f"%clamp{number}"
    highest = np.iinfo(element.replace("i", "int")).max
    limits = [min(sizes[axis] - window[axis], highest) for axis in axes]
    indices = f"tensor<{found['shape']}{element}>"
    lines = [f"{name}_low = stablehlo.constant dense<0> : {indices}"]
    if len(limits) == 1:
        lines += [f"{name}_high = stablehlo.constant dense<{limits[0]}> : {indices}"]
    else:
        along = re.search(r"index_vector_dim = (\d+)", line)
        row = f"tensor<{len(limits)}x{element}>"
        lines += [
            f"{name}_row = stablehlo.constant dense<{limits}> : {row}",
            f"{name}_high = stablehlo.broadcast_in_dim {name}_row, "
            f"dims = [{along[1] if along else 0}] : ({row}) -> {indices}",
        ]
    lines += [f"{name} = stablehlo.clamp {name}_low, {found['indices']}, {name}_high : {indices}"]
    return "\n".join([*lines, line[: found.start("indices")] + name + line[found.end("indices") :]])


def _numbers(text: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", text)]


def _explain(message: str) -> Uncompilable:
    found = re.search(r"error: (.*)", message)
    return Uncompilable(f'IREE says "{(found[1] if found else message.strip())[:300]}"')
