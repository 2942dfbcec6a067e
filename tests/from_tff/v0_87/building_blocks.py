"""Walks a computation's IR by class."""

import tensorflow_federated as tff

import collections

import numpy as np

from show import show

framework = tff.framework
negate = tff.tensorflow.computation(lambda x: -x, np.int32)


@tff.federated_computation(
    tff.FederatedType(np.int32, tff.CLIENTS), tff.FederatedType(np.int32, tff.SERVER)
)
def debts(amounts, fee):
    return collections.OrderedDict(
        owed=tff.federated_sum(tff.federated_map(negate, amounts)),
        fee=tff.federated_broadcast(fee),
        after=tff.federated_map(negate, fee),
    )


def walk(node):
    yield node
    for child in node.children():
        yield from walk(child)


root = debts.to_building_block()
print(type(root).__name__, root.parameter_type, root.type_signature.result)
print(isinstance(root, framework.ComputationBuildingBlock), type(root.result).__name__)
for _, value in root.result.locals:
    print("bound:", type(value).__name__, value.type_signature)
show("result", [type(root.result.result).__name__, tff.structure.name_list(root.result.result)])
for node in walk(root):
    if isinstance(node, framework.Call) and isinstance(node.function, framework.Intrinsic):
        print(node.function.uri, node.function.type_signature)
    elif isinstance(node, framework.Selection):
        print("selects", node.as_index(), isinstance(node.source, framework.Reference))
print(isinstance(negate.to_building_block(), framework.CompiledComputation))
pair = framework.Reference("pair", tff.StructType([("a", np.int32), ("b", np.float32)]))
flipped = framework.Struct(
    [framework.Selection(pair, name="b"), framework.Selection(pair, index=0)]
)
flip = framework.Lambda("pair", pair.type_signature, flipped)
print(flip.compact_representation(), flip.type_signature)
restored = framework.deserialize_computation(framework.serialize_computation(debts))
show("restored", restored([1, 2], 5))
show("native form", tff.backends.native.transform_to_native_form(debts)([1, 2], 5))
