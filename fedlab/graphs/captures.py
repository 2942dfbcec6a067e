"""Makes a traced graph stand alone, by writing into it what it took from outside."""

from typing import Any

from fedlab.graphs import datasets, graph_defs, tf


def embed(graph: Any, graph_def: graph_defs.GraphDef) -> None:
    """Replaces the placeholders of `graph`'s captures in `graph_def`."""
    nodes = {node.name: node for node in graph_def.node}
    for outside, placeholder in graph.captures:
        node = nodes[placeholder.op.name]
        node.ClearField("attr")
        if outside.dtype == tf.resource:
            _make_table(node, placeholder, [v for v in graph.variables if v.handle is outside])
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
    _make_constant(serialized, tf.constant(datasets.to_bytes(variant)))
    # A Print that prints nothing keeps Grappler from folding the dataset into a broken constant.
    barrier = graph_def.node.add(name=f"{node.name}/barrier", op="Print", input=[serialized.name])
    barrier.attr["T"].type = tf.string.as_datatype_enum
    barrier.attr["U"].list.SetInParent()
    barrier.attr["first_n"].i = 0
    node.op = "DatasetFromGraph"
    node.input.append(barrier.name)


def _make_table(node: Any, placeholder: Any, variables: list[Any]) -> None:
    """A table that the graph fills becomes anonymous: a shared one keeps its first contents."""
    fill = next((op for op in placeholder.consumers() if op.type == "LookupTableImportV2"), None)
    if fill is None:
        names = [repr(variable.name.removesuffix(":0")) for variable in variables]
        what = f"the variable {', '.join(names)}" if names else "a variable, table or iterator"
        raise TypeError(
            f"A tf_computation cannot use {what} that was made outside it, because it has to run "
            "on other machines. Pass the value as an argument, or make it inside the function."
        )
    node.op = "AnonymousHashTable"
    node.attr["key_dtype"].type = fill.inputs[1].dtype.as_datatype_enum
    node.attr["value_dtype"].type = fill.inputs[2].dtype.as_datatype_enum
