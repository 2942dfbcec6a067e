"""Adds to a graph an output that is false wherever compiled code would differ from TensorFlow.

Compiled code cannot fail: it skips asserts, clamps indices and divides integers by zero.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from fedlab.graphs import tf
from fedlab.graphs.data import specs
from fedlab.graphs.protos import graph_defs


class Uncompilable(Exception):
    """Its message is a clause that gives the cause, such as "it uses a variable"."""


def add_checks(graph_def: graph_defs.GraphDef) -> str:
    """Changes `graph_def`, and returns the name of the new output."""
    return _Body(graph_def.node, _Library(graph_def), in_function=False).add_checks()


# The checks. Each takes a node and its first inputs, and is true where both treat them alike.


def _within(indices: Any, limit: Any) -> Any:
    indices = tf.cast(indices, tf.int64)
    return (indices >= 0) & (indices < tf.cast(limit, tf.int64))


def _addresses(indices: Any, shape: Any) -> Any:
    return _within(indices, shape[: tf.shape(indices)[-1]])


def _subscripts(node: Any, tensor: Any, begin: Any) -> Any:
    """`tensor[i]` fails beyond the end, though `tensor[i:j]` does not."""
    shrink, new, ellipsis = (
        node.attr[f"{kind}_mask"].i for kind in ("shrink_axis", "new_axis", "ellipsis")
    )
    passed = tf.constant(True)
    for at in range(shrink.bit_length()):
        if shrink >> at & 1:
            if 0 < ellipsis < 1 << at:
                axis = at - tf.size(begin) + (new >> at).bit_count()
            else:
                axis = at - (new % (1 << at)).bit_count()
            size = tf.shape(tensor, begin.dtype)[axis]
            passed &= _within(begin[at] + size, 2 * size)
    return passed


def _window(node: Any, tensor: Any, begin: Any, size: Any) -> Any:
    return (begin >= 0) & (begin + tf.maximum(size, 0) <= tf.shape(tensor, begin.dtype))


def _in_list(node: Any, items: Any, index: Any) -> Any:
    return _within(index, tf.raw_ops.TensorListLength(input_handle=items))


def _no_nan(node: Any, *tensors: Any) -> Any:
    """XLA's minimum and maximum may drop a NaN, where TensorFlow's pass it on."""
    return [~tf.reduce_any(tf.math.is_nan(tensor)) for tensor in tensors]


_DIVISIONS = "Div FloorDiv TruncateDiv Mod FloorMod TruncateMod"

# Ops, the dtypes of the inputs to check (as attributes or by name), and the check.
_CHECK_TABLE: list[tuple[str, str, Callable[..., Any]]] = [
    ("Assert", "bool", lambda _, condition: condition),
    ("CheckNumerics CheckNumericsV2", "T", lambda _, x: tf.math.is_finite(x)),
    (_DIVISIONS, "T T", lambda _, x, y: tf.not_equal(y, 0)),
    ("Pow", "T T", lambda _, x, y: y >= 0),
    ("Minimum Maximum", "T T", _no_nan),
    ("Min Max Relu Relu6 ClipByValue", "T", _no_nan),
    ("Gather", "Tparams Tindices", lambda _, x, at: _within(at, tf.shape(x)[0])),
    ("GatherV2", "Tparams Tindices Taxis", lambda _, x, at, axis: _within(at, tf.shape(x)[axis])),
    ("GatherNd", "Tparams Tindices", lambda _, x, at: _addresses(at, tf.shape(x))),
    ("ScatterNd", "Tindices T Tindices", lambda _, at, x, shape: _addresses(at, shape)),
    (
        "TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMin TensorScatterMax",
        "T Tindices",
        lambda _, x, at: _addresses(at, tf.shape(x)),
    ),
    (
        "UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMin UnsortedSegmentMax",
        "T Tindices Tnumsegments",
        lambda _, x, ids, count: ids < tf.cast(count, ids.dtype),
    ),
    (
        "SparseSoftmaxCrossEntropyWithLogits",
        "T Tlabels",
        lambda _, logits, labels: _within(labels, tf.shape(logits)[1]),
    ),
    ("StridedSlice", "T Index", _subscripts),
    ("Slice", "T Index Index", _window),
    ("TensorListGetItem TensorListSetItem TensorListGather", "variant int32", _in_list),
]
_CHECKS = {op: (dtypes, check) for ops, dtypes, check in _CHECK_TABLE for op in ops.split()}
_BOOL = specs.DTYPE_NUMBERS["bool"]
_PASSED = "fedlab_passed"


def _needs_check(node: Any, constants: set[str]) -> bool:
    if node.op == "Pow" or node.op in _DIVISIONS.split():
        return tf.as_dtype(node.attr["T"].type).is_integer
    if node.op in _CHECKS and _CHECKS[node.op][1] is _no_nan:
        return tf.as_dtype(node.attr["T"].type).is_floating
    if node.op == "StridedSlice":  # XLA checks a constant subscript itself.
        computed = node.input[1].partition(":")[0] not in constants
        return computed and node.attr["shrink_axis_mask"].i != 0
    return node.op in _CHECKS


def _constants(nodes: Any) -> set[str]:
    return {node.name for node in nodes if node.op == "Const"}


class _Library:
    """The functions of a graph, and forms of them that report on their checks."""

    def __init__(self, graph_def: graph_defs.GraphDef) -> None:
        self._functions = graph_def.library.function
        self._by_name = {function.signature.name: function for function in self._functions}
        self._staged: dict[Any, str] = {}
        self.has_checks = functools.cache(self._has_checks)

    def _has_checks(self, name: str) -> bool:
        nodes = self._by_name[name].node_def if name in self._by_name else ()
        constants = _constants(nodes)
        return any(_needs_check(node, constants) or self.calls_checks(node) for node in nodes)

    def calls_checks(self, node: Any) -> bool:
        called = [reference.name for reference in graph_defs.function_references(node)]
        return any(map(self.has_checks, [node.op, *called]))

    def check_for(self, node: Any) -> tuple[str, list[Any]]:
        """The name of a function that checks the first inputs of `node`, and their dtypes."""
        names, check = _CHECKS[node.op]
        dtypes = [tf.as_dtype(node.attr[n].type if n in node.attr else n) for n in names.split()]
        masks = sorted((name, value.i) for name, value in node.attr.items() if "mask" in name)
        key = node.op, *dtypes, *masks
        if key not in self._staged:
            function = tf.function(lambda *xs: tf.reduce_all(check(node, *xs)), autograph=False)
            concrete = function.get_concrete_function(*(tf.TensorSpec(None, d) for d in dtypes))
            self._functions.append(concrete.function_def)
            self._staged[key] = concrete.function_def.signature.name
        return self._staged[key], dtypes

    def checked(self, name: str, role: str = "call") -> str:
        """A copy with one more result. In a loop, the verdict so far is also a last argument."""
        new_name = f"{name}_checked_{role}"
        if new_name in self._by_name:
            return new_name
        function = self._by_name[new_name] = self._functions.add()
        function.CopyFrom(self._by_name[name])
        function.signature.name = new_name
        earlier = []
        if role != "call":
            function.signature.input_arg.add(name=f"{_PASSED}_so_far", type=_BOOL)
            function.attr.pop("_input_shapes", None)
            earlier = [f"{_PASSED}_so_far"]
        body = _Body(function.node_def, self, in_function=True)
        if role == "cond":  # A loop that has failed stops, or it might never end.
            result = function.signature.output_arg[0].name
            function.ret[result] = body.add_checks(*earlier, function.ret[result])
        else:
            function.signature.output_arg.add(name=_PASSED, type=_BOOL)
            function.ret[_PASSED] = body.add_checks(*earlier)
        return new_name


class _Body:
    """The nodes of a graph or of a function, which name their tensors differently."""

    def __init__(self, nodes: Any, library: _Library, in_function: bool) -> None:
        self._nodes = nodes
        self._library = library
        self._in_function = in_function

    def add_checks(self, *verdicts: str) -> str:
        """Returns a tensor that is true if `verdicts` are, and all the checks pass."""
        nodes, constants = list(self._nodes), _constants(self._nodes)
        true = self._add("Const", [])
        true.attr["dtype"].type = _BOOL
        true.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(True))
        passed = self._true = self._tensor(true)
        for node in nodes:
            if _needs_check(node, constants):
                verdicts += (self._check(node),)
            elif self._library.calls_checks(node):
                verdicts += self._look_inside(node)
        for verdict in verdicts:
            passed = self._tensor(self._add("LogicalAnd", [passed, verdict]), output="z")
        return passed

    def _check(self, node: Any) -> str:
        name, dtypes = self._library.check_for(node)
        enums = [dtype.as_datatype_enum for dtype in dtypes]
        verdict = self._tensor(self._call(name, node.input[: len(dtypes)], enums, results=1))
        if node.op == "Assert":  # Its message is made of strings, which must not be compiled.
            node.op = "NoOp"
            node.ClearField("attr")
            del node.input[:]
        return verdict

    def _look_inside(self, node: Any) -> tuple[str, ...]:
        kind = node.op.removeprefix("Stateless").removeprefix("Stateful")
        if kind == "While":
            return self._look_inside_loop(node)
        if kind not in ("PartitionedCall", "If", "Case"):
            raise Uncompilable(f"the checks inside its op {node.op} would be skipped")
        for reference in graph_defs.function_references(node):
            reference.name = self._library.checked(reference.name)
        return (self._add_output(node, "Tout"),)

    def _look_inside_loop(self, node: Any) -> tuple[str, ...]:
        cond, body = node.attr["cond"].func, node.attr["body"].func
        dtypes = list(node.attr["T"].list.type)
        node.input.insert(len(dtypes), self._true)
        verdicts = [self._add_output(node, "T")]
        if self._library.has_checks(cond.name):  # It has one result, so ask it again afterwards.
            state = [self._tensor(node, index) for index in range(len(dtypes))]
            again = self._call(self._library.checked(cond.name), state, dtypes, results=2)
            verdicts.append(self._tensor(again, 1))
        cond.name = self._library.checked(cond.name, "cond")
        body.name = self._library.checked(body.name, "body")
        return tuple(verdicts)

    def _add_output(self, node: Any, dtypes_attribute: str) -> str:
        dtypes = node.attr[dtypes_attribute].list.type
        dtypes.append(_BOOL)
        if "output_shapes" in node.attr and node.attr["output_shapes"].list.shape:
            node.attr["output_shapes"].list.shape.add()
        node.attr.pop("_output_shapes", None)
        node.ClearField("experimental_type")
        return self._tensor(node, len(dtypes) - 1)

    def _call(self, name: str, inputs: Sequence[str], dtypes: Sequence[int], results: int) -> Any:
        call = self._add("PartitionedCall", inputs)
        call.attr["f"].func.name = name
        call.attr["Tin"].list.type.extend(dtypes)
        call.attr["Tout"].list.type.extend([_BOOL] * results)
        return call

    def _add(self, op: str, inputs: Sequence[str]) -> Any:
        return self._nodes.add(name=f"fedlab_check_{len(self._nodes)}", op=op, input=inputs)

    def _tensor(self, node: Any, index: int = 0, output: str = "output") -> str:
        return f"{node.name}:{output}:{index}" if self._in_function else f"{node.name}:{index}"
