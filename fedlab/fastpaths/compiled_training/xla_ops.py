"""The operations for which XLA, inside a loop on a CPU, is quick and gives TensorFlow's results.

Left out are most random draws, which give other numbers. `convolutions.py` rewrites some more.
"""

from collections.abc import Iterable
from typing import Any

from fedlab.fastpaths.compiled_training import convolutions
from fedlab.graphs import tf
from fedlab.graphs.protos.graph_defs import in_order

_SUITED = frozenset(
    """
    Abs Add AddN AddV2 All Any ArgMax Assert AssignAddVariableOp AssignSubVariableOp
    AssignVariableOp BatchMatMulV2 BiasAdd BiasAddGrad Bitcast BitwiseAnd BroadcastArgs
    BroadcastGradientArgs BroadcastTo Cast Ceil ClipByValue ConcatOffset ConcatV2 Const Cos DivNoNan
    DynamicStitch Einsum Elu EluGrad EnsureShape Equal Erf Erfc Exp ExpandDims Expm1 Fill Floor
    FloorDiv FloorMod GatherV2 Greater GreaterEqual Identity IdentityN If IsFinite IsInf IsNan
    LeakyRelu LeakyReluGrad Less LessEqual Log Log1p LogSoftmax LogicalAnd LogicalNot LogicalOr
    MatMul Max Maximum Mean Min Minimum Mul MulNoNan Neg NoOp NotEqual OneHot OnesLike Pack Pad
    PartitionedCall Pow PreventGradient Prod Range Rank ReadVariableOp RealDiv Reciprocal Relu Relu6
    Relu6Grad ReluGrad Reshape Round Rsqrt RsqrtGrad Select SelectV2 Selu SeluGrad Shape ShapeN
    Sigmoid SigmoidGrad Sign Sin Size Slice Softmax SoftmaxCrossEntropyWithLogits Softplus
    SoftplusGrad SparseSoftmaxCrossEntropyWithLogits Split SplitV Sqrt SqrtGrad Square
    SquaredDifference Squeeze StatefulPartitionedCall StatelessIf StopGradient StridedSlice
    StridedSliceGrad Sub Sum Tanh TanhGrad Tile Transpose Unpack ZerosLike
    """.split()  # noqa: SIM905
)
UNIFORM = "StatelessRandomUniformV2"
_SUITED_FOR = {"StatelessRandomGetKeyCounter": ("Tseed", "int32"), UNIFORM: ("dtype", "float32")}
# TensorFlow fails on a bad index or divisor among these operands, and XLA carries on.
_CHECKED = {
    "FloorDiv": [1],
    "FloorMod": [1],
    "GatherV2": [1],
    "StridedSlice": [1, 2],
    "Slice": [1, 2],
}
_FIXED = frozenset({"Const", "Rank", "Shape", "ShapeN", "Size"})
_PHILOX, _FRACTION = 1, 2**23
_MOST_PRODUCTS = 2**16


def objection(functions: Iterable[Any]) -> str | None:
    for function in functions:
        fixed = set()  # The nodes that no example can change.
        for node in in_order(function.node_def):
            are_fixed = [name.partition(":")[0] in fixed for name in node.input if name[0] != "^"]
            if node.op in _FIXED or all(are_fixed):
                fixed.add(node.name)
            if not _suits(node):
                return f"the model or a metric uses the operation {node.op}"
            if not all(are_fixed[at] for at in _CHECKED.get(node.op, ())):
                return (
                    f"the model or a metric uses {node.op} with an index or divisor from the data"
                )
            if _dtype(node, "T") in (tf.float16, tf.bfloat16):
                return "the model computes with 16 bits"  # XLA keeps more, so others overflow.
    return None


def _suits(node: Any) -> bool:
    attribute, dtype = _SUITED_FOR.get(node.op, ("", None))
    is_listed = node.op in _SUITED or node.op in convolutions.REWRITES
    return is_listed or (dtype is not None and _dtype(node, attribute) == dtype)


def _dtype(node: Any, attribute: str) -> Any:
    number = attribute in node.attr and node.attr[attribute].type
    return tf.as_dtype(number) if number else tf.variant


def uniform(shape: Any, key: Any, counter: Any) -> Any:
    """TensorFlow's numbers. XLA draws the same words, but makes a float of their other end."""
    words = tf.raw_ops.StatelessRandomUniformFullIntV2(
        shape=shape, key=key, counter=counter, alg=_PHILOX, dtype=tf.uint32
    )
    return tf.cast(words & _FRACTION - 1, tf.float32) / _FRACTION


def is_small_gradient(product: Any, left: Any, right: Any) -> bool:
    """Whether a MatMul is small, and transposes its left operand as in a layer's gradient."""
    transposes = product.attr["transpose_a"].b, product.attr["transpose_b"].b
    is_known = left.shape.is_fully_defined() and right.shape.is_fully_defined()
    if transposes != (True, False) or not is_known:
        return False
    return left.shape.num_elements() * right.shape[1] <= _MOST_PRODUCTS


def small_gradient(left: Any, right: Any) -> Any:
    """As a sum of products. XLA's kernel for such a MatMul takes longer to start than to work."""
    return tf.reduce_sum(tf.expand_dims(left, 2) * tf.expand_dims(right, 1), 0)
