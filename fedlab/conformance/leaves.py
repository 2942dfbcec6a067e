"""Cases that drive one executor by hand."""

from typing import Any

import numpy as np

import fedlab as fl
from fedlab.conformance.cases import expect, raises
from fedlab.kernel.base import Executor, ExecutorValue


async def _computed(value: Any, type_text: str) -> Any:
    if not isinstance(value, ExecutorValue):
        raise AssertionError(f"Expected an ExecutorValue, but got {value!r}.")
    expect(str(value.type_signature), type_text)
    return fl.structure.map_structure(np.asarray, await value.compute())


async def a_value_comes_back_with_its_type(executor: Executor) -> None:
    expect(await _computed(await executor.create_value(3), "int32"), 3)
    vector = await executor.create_value([1, 2], fl.TensorType(np.float32, [2]))
    expect(await _computed(vector, "float32[2]"), [1.0, 2.0])


async def structs_are_made_and_selected_from(executor: Executor) -> None:
    one, two = await executor.create_value(1), await executor.create_value(2.0)
    made = await executor.create_struct(fl.structure.Struct([("a", one), (None, two)]))
    expect(list(await _computed(made, "<a=int32,float32>")), [1, 2.0])
    given = await executor.create_value({"a": 1, "b": 2.0})
    for struct in (made, given):
        expect(await _computed(await executor.create_selection(struct, 1), "float32"), 2.0)


async def functions_are_called_with_and_without_an_argument(executor: Executor) -> None:
    seven = await executor.create_call(await executor.create_value(fl.tf_computation(lambda: 7)))
    subtract = await executor.create_value(fl.tf_computation(lambda a, b: a - b, int, int))
    pair = await executor.create_struct([seven, await executor.create_value(2)])
    expect(await _computed(await executor.create_call(subtract, pair), "int32"), 5)


async def misuse_is_a_type_error(executor: Executor) -> None:
    number = await executor.create_value(1)
    negate = await executor.create_value(fl.tf_computation(lambda x: -x, np.float32))
    with raises(TypeError):
        await executor.create_call(negate, number)
    with raises(TypeError):
        await executor.create_call(number)
    with raises(TypeError):
        await executor.create_selection(number, 0)
    with raises(TypeError):
        await executor.create_value("one", fl.TensorType(np.int32))


LEAF_CASES = (
    a_value_comes_back_with_its_type,
    structs_are_made_and_selected_from,
    functions_are_called_with_and_without_an_argument,
    misuse_is_a_type_error,
)
