"""A Python step to and from protobuf: by its name, or with its code between a context's processes.

Loading a pickle runs whatever it says. So only a reader that `takes_code` ever loads one.
"""

import dataclasses
import functools
import io
import marshal
import pickle
import random
import sys
import weakref
from collections.abc import Collection
from types import CodeType, ModuleType
from typing import Any

import cloudpickle
import numpy as np

from fedlab.kernel import call_state, caller_thread
from fedlab.language import ir, notices, source
from fedlab.language.programs.base_computation import BaseComputation
from fedlab.language.source import SourceLine
from fedlab.language.types import FunctionType
from fedlab.proto import computation_pb2 as pb
from fedlab.python_steps import modules
from fedlab.python_steps.function import Code, PythonFunction
from fedlab.records.model import Printed
from fedlab.wire.graphs import read_line, write_line


@dataclasses.dataclass(frozen=True)
class Trust:
    """The Python steps that a reader runs: any that it is sent, or those of some modules."""

    takes_code: bool = False
    modules: Collection[str] = ()


NO_TRUST = Trust()

_warned: weakref.WeakSet[PythonFunction] = weakref.WeakSet()


class _Received(PythonFunction):
    """An aggregator hands `message` on as it came."""

    def __init__(
        self, whole: pb.Computation, signature: FunctionType, at: SourceLine | None
    ) -> None:
        self.message = pb.Python()
        self.message.CopyFrom(whole.python)
        self.loaded = functools.cache(functools.partial(_load, self.message, whole.name))
        super().__init__(self.loaded, signature, whole.name, at)


def renew(program: ir.Node) -> None:
    """Has its steps loaded again, for a program that was kept from an earlier call.

    A step may have changed its variables. And all steps share a class that came by value, which
    each load sets to the state that it was sent with.
    """
    for node in ir.walk(program):
        if isinstance(node, _Received):
            node.loaded.cache_clear()


def write(node: PythonFunction, with_code: bool) -> pb.Python:
    if isinstance(node, _Received):
        return node.message if with_code else pb.Python()
    code = node.load()
    if with_code:
        return _pickled(code, node)
    module = getattr(code.function, "__module__", None) or ""
    defined = {} if module == "__main__" else getattr(sys.modules.get(module), "__dict__", {})
    name = next((name for name, value in list(defined.items()) if _code_of(value) is code), None)
    if name is None:
        raise TypeError(
            f"{node.name} is a Python step, and its code goes only to workers that the context "
            "started, as fl.contexts.localhost() does. To serialize it, or to send it to other "
            "workers, define it with its types at the top of a module such as steps.py, and import "
            "it from there. Start each worker with `fedlab worker --import steps`."
        )
    return pb.Python(module=module, attribute=name, source_hash=code.source_hash)


def _step_in(value: Any) -> PythonFunction | None:
    # Not `isinstance`, which would make a library's lazy objects load.
    if not issubclass(type(value), BaseComputation):
        return None
    node = BaseComputation.to_building_block(value)
    return node if isinstance(node, PythonFunction) else None


def _code_of(value: object) -> Code | None:
    step = _step_in(value)
    return step.load() if step else None


def read(
    whole: pb.Computation, signature: FunctionType, at: SourceLine | None, trust: Trust
) -> PythonFunction:
    proto, name = whole.python, whole.name
    if proto.pickle and trust.takes_code:
        return _Received(whole, signature, at)
    if proto.module not in trust.modules:
        raise ValueError(
            f"{name} is a Python step, and this process runs no code that it is sent. Start the "
            "worker with the module that defines it, as in `fedlab worker --import "
            f"{proto.module or 'steps'}`, or use fl.contexts.localhost()."
        )
    step = _step_in(vars(sys.modules[proto.module]).get(proto.attribute))
    if step is None or not (
        step.load().source_hash == proto.source_hash
        and step.type_signature.is_equivalent_to(signature)
    ):
        raise ValueError(
            f"The worker has another version of the module {proto.module}, and so cannot run "
            f"{proto.attribute}. Give it the same file, and start it again."
        )
    return step


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """It notes the lines of the code that goes by value, since a worker has no notebook."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.lines: dict[tuple[str, int], SourceLine] = {}
        self.modules: dict[ModuleType, None] = {}
        self.names: set[str] = set()
        self.has_generator = False
        of_torch = getattr(sys.modules.get("torch"), "Generator", ())
        self._generators = np.random.BitGenerator, np.random.RandomState, random.Random, of_torch

    def reducer_override(self, value: Any) -> Any:
        self.has_generator |= issubclass(type(value), self._generators)
        if type(value) is ModuleType:
            self.modules[value] = None
        if type(value) is CodeType:  # cloudpickle would drop the name of its file.
            written, lines, names = _written(value, value.co_filename)
            self.lines |= lines
            self.names |= names
            return marshal.loads, (written,)
        if type(value) is ir.TensorFlowGraph:  # Of a tf_computation that the step calls.
            fields = value.graph_def, value.inputs, value.outputs, value.effects
            return ir.TensorFlowGraph, (*fields, value.python_callbacks, None, value.lines)
        return super().reducer_override(value)


@functools.lru_cache(256)
def _written(
    code: CodeType, path: str
) -> tuple[bytes, dict[tuple[str, int], SourceLine], set[str]]:
    """Its bytes, lines and names. Without `path`, equal code in two cells would be one key."""
    numbers = sorted({number for _, _, number in code.co_lines() if number})
    lines = {(path, number): source.line_at(path, number) for number in numbers}
    names = set(code.co_names)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            _, its_lines, its_names = _written(inner, path)
            lines |= its_lines
            names |= its_names
    return marshal.dumps(code), lines, names


def _pickled(code: Code, node: PythonFunction) -> pb.Python:
    pickler, name = _Pickler(file := io.BytesIO()), node.name
    try:
        pickler.dump(code)
    except Exception as error:
        raise TypeError(
            f"{name} cannot be sent to a worker, because something that it uses cannot be pickled "
            f"({error}). Make that object inside the function, or use a local context."
        ) from None
    pickle.dump(modules.settings_in(pickler.modules, pickler.names), file)
    if pickler.has_generator and node not in _warned:
        _warned.add(node)
        message = (
            f"{name} uses a random generator that was made outside it. Each worker gets a copy, so "
            "clients and rounds draw the same numbers. Make the generator inside the function: "
            "with no seed, or from a seed that differs for each client and round."
        )
        caller_thread.post(functools.partial(source.warn, message, node.location))
    lines = (
        pb.Python.Line(path=path, line=write_line(one)) for (path, _), one in pickler.lines.items()
    )
    return pb.Python(pickle=file.getvalue(), line=lines)


def _load(proto: pb.Python, name: str) -> Code:
    file = io.BytesIO(proto.pickle)
    try:
        code, settings = pickle.load(file), pickle.load(file)
    except Exception as error:
        raise ValueError(
            f"Could not load the Python step {name}. A worker must be able to import the modules "
            f"that it uses. {type(error).__name__}: {error}"
        ) from None
    finally:
        modules.imported.note()
    if prints := call_state.current().prints:
        messages = [*modules.imported.edits()] or [*modules.differences(settings)]
        prints.add([Printed(None, f"{notices.WARNING}{message}\n") for message in messages])

    def function(*arguments: Any, **named: Any) -> Any:
        try:
            return code.function(*arguments, **named)
        finally:
            modules.imported.note()

    lines = {(one.path, one.line.line): read_line(one.line) for one in proto.line}
    return dataclasses.replace(code, function=function, lines=lines)
