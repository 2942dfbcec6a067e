"""The context that runs computations on the reference interpreter."""

import functools
from typing import Any

from fedlab.compiler.remove_unused import remove_unused
from fedlab.executors.data_descriptors import CardinalityFreeDataDescriptor
from fedlab.kernel import engine
from fedlab.kernel.ingestable import Ingestable
from fedlab.language import ir, structure
from fedlab.language.aliases import PythonValue
from fedlab.language.programs.base_computation import BaseComputation
from fedlab.language.structure import Struct
from fedlab.language.support.arguments import check_whole
from fedlab.runtime import call
from fedlab.runtime.contexts import ClosableContext
from fedlab.runtime.invocation import Invocation
from fedlab.runtime.reference import Interpreter
from fedlab.runtime.reference_values import Held, as_ir, made_here, run_step
from fedlab.tracing import print_capture, scopes, stragglers


class ReferenceContext(ClosableContext):
    """Interprets the calls that a program needs, on the calling thread. A trace gets its steps."""

    def __init__(self, default_num_clients: int = 0) -> None:
        super().__init__()
        check_whole("default_num_clients", default_num_clients, 0)
        self._default_num_clients = default_num_clients

    def invoke(self, comp: BaseComputation, arg: object) -> PythonValue:
        self.check_open()
        invocation = Invocation(comp, self.description())
        node, signature = remove_unused(comp.to_building_block()), comp.type_signature
        with invocation.recorded(), scopes.span("invoke"), print_capture.printing_as(None):
            arguments, roster = invocation.read_arguments(arg)
            roster = invocation.settle_roster(roster, self._default_num_clients, invocation.comp)
            arguments, roster = invocation.without_dropouts(arguments, roster)
            interpreter = Interpreter(roster.labels)
            held = []
            for argument in arguments:
                with engine.argument_step(argument, invocation.at):
                    value = made_here(_ingest(argument.value, interpreter))
                    held.append(run_step(functools.partial(_itself, value), argument.type))
            given = (
                Held.struct(structure.unnamed(*held)) if len(held) > 1 else next(iter(held), None)
            )
            with engine.whole_step(node):
                function = interpreter.evaluate(node, {})
                run = functools.partial(function.value.call, given)
                operands = (function, signature), (given, signature.parameter)
                result = run_step(run, signature.result, *operands)
            stragglers.wait_on_this_thread()
            with engine.result_step(signature.result, invocation.at):
                run_step(lambda: result, signature.result, (None, None), (result, signature.result))
                value = structure.map_structure(as_ir, result.plain())
        return call.to_python(value, signature.result, roster)


def _itself(value: Held) -> Held:
    return value


def _ingest(value: Any, interpreter: Interpreter) -> Any:
    if isinstance(value, list):
        return [_ingest(member, interpreter) for member in value]
    if isinstance(value, Struct):
        return structure.with_values(value, [_ingest(element, interpreter) for element in value])
    if isinstance(value, CardinalityFreeDataDescriptor):
        given = [] if value.argument is None else [_ingest(value.argument, interpreter)]
        return (
            given[0]
            if value.computation is None
            else _ingest(value.computation.to_building_block(), interpreter)(*given)
        )
    if isinstance(value, Ingestable):
        raise TypeError(f"{value!r} needs an executor, and the reference context has none.")
    return interpreter.evaluate(value, {}).plain() if isinstance(value, ir.Node) else value
