"""Makes a staged graph stand alone, by writing into it what it took from outside."""

import re
from typing import Any

from fedlab.graphs import tf
from fedlab.graphs.data import dataset_bytes
from fedlab.graphs.defining import tables, variables
from fedlab.graphs.protos import graph_defs


def embed(graph: Any, graph_def: graph_defs.GraphDef) -> None:
    """Replaces the placeholders of `graph`'s captures in `graph_def`."""
    nodes = {node.name: node for node in graph_def.node}
    for outside, placeholder in graph.captures:
        node = nodes[placeholder.op.name]
        node.ClearField("attr")
        if tf.is_symbolic_tensor(outside):
            raise TypeError(
                "A tf_computation cannot use a tensor of another graph. A @tf.function that reads "
                "a model's weights keeps those of its first call, so remove that decorator."
            )
        if outside.dtype == tf.resource:
            _make_table(node, outside, graph, graph_def)
        elif outside.dtype == tf.variant:
            _make_dataset(node, outside, graph_def)
        else:
            _make_constant(node, outside)


def _make_constant(node: Any, tensor: Any) -> None:
    node.op = "Const"
    node.attr["dtype"].type = tensor.dtype.as_datatype_enum
    node.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(tensor.numpy(), tensor.dtype))


def _make_dataset(node: Any, variant: Any, graph_def: graph_defs.GraphDef) -> None:
    serialized = graph_def.node.add(name=f"{node.name}/serialized")
    _make_constant(serialized, tf.constant(dataset_bytes.variant_to_bytes(variant)))
    # A Print that prints nothing keeps Grappler from folding the dataset into a broken constant.
    barrier = graph_def.node.add(name=f"{node.name}/barrier", op="Print", input=[serialized.name])
    barrier.attr["T"].type = tf.string.as_datatype_enum
    barrier.attr["U"].list.SetInParent()
    barrier.attr["first_n"].i = 0
    node.op = "DatasetFromGraph"
    node.input.append(barrier.name)


def _make_table(node: Any, handle: Any, graph: Any, graph_def: graph_defs.GraphDef) -> None:
    """The graph gets a table of its own: a shared one would keep its first call's contents."""
    variable = next((variable for variable in graph.variables if variable.handle is handle), None)
    table = tables.describe(handle) if variable is None else None
    if table is None:
        what = "a mutable table or an iterator"
        if variable is not None:
            what = f"the variable {variable.name.removesuffix(':0')!r}"
        raise TypeError(
            f"A tf_computation cannot use {what} that was made outside it, because it has to run "
            "on other machines. Pass the value as an argument, or make it inside the function. "
            "In a model or a loss for fl.learning, use a keras.Variable."
            + (
                f" {variables.SHARED_GENERATOR_ADVICE}"
                if re.search("seed_gen|StateVar", what)
                else ""
            )
        )
    key_type, value_type = (dtype.as_datatype_enum for dtype in table.dtypes)
    maker = node if table.contents is None else graph_def.node.add(name=f"{node.name}/empty")
    maker.op = "AnonymousHashTable"
    maker.attr["key_dtype"].type, maker.attr["value_dtype"].type = key_type, value_type
    if table.contents is None:  # The graph fills it.
        return
    fill = graph_def.node.add(
        name=f"{node.name}/fill", op="LookupTableImportV2", input=[maker.name]
    )
    fill.attr["Tin"].type, fill.attr["Tout"].type = key_type, value_type
    for role, tensor in zip(("keys", "values"), table.contents, strict=True):
        constant = graph_def.node.add(name=f"{node.name}/{role}")
        _make_constant(constant, tensor)
        fill.input.append(constant.name)
    node.op = "Identity"
    node.attr["T"].type = tf.resource.as_datatype_enum
    node.input.extend([maker.name, f"^{fill.name}"])
