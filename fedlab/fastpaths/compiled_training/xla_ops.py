"""The operations for which XLA, inside a loop on a CPU, is quick and gives TensorFlow's results.

Left out are convolutions and pooling, which are several times slower; gathers of weights, which
would not fail on a bad index; and most random draws, which give other numbers.
"""

from collections.abc import Sequence
from typing import Any

from fedlab.graphs import tf

_SUITED = frozenset(
    """
    Abs Add AddN AddV2 All Any ArgMax Assert AssignAddVariableOp AssignSubVariableOp
    AssignVariableOp BatchMatMulV2 BiasAdd BiasAddGrad Bitcast BitwiseAnd BroadcastArgs
    BroadcastGradientArgs BroadcastTo Cast Ceil ClipByValue ConcatOffset ConcatV2 Const Cos DivNoNan
    DynamicStitch Einsum Elu EluGrad EnsureShape Equal Erf Exp ExpandDims Expm1 Fill Floor Greater
    GreaterEqual Identity IdentityN If IsFinite IsInf IsNan LeakyRelu LeakyReluGrad Less LessEqual
    Log Log1p LogSoftmax LogicalAnd LogicalNot LogicalOr MatMul Max Maximum Mean Min Minimum Mul
    MulNoNan Neg NoOp NotEqual OneHot OnesLike Pack Pad PartitionedCall Pow PreventGradient Prod
    Range Rank ReadVariableOp RealDiv Reciprocal Relu Relu6 Relu6Grad ReluGrad Reshape Round Rsqrt
    RsqrtGrad Select SelectV2 Selu SeluGrad Shape ShapeN Sigmoid SigmoidGrad Sign Sin Size Slice
    Softmax SoftmaxCrossEntropyWithLogits Softplus SoftplusGrad SparseSoftmaxCrossEntropyWithLogits
    Split SplitV Sqrt SqrtGrad Square SquaredDifference Squeeze StatefulPartitionedCall StatelessIf
    StopGradient StridedSlice StridedSliceGrad Sub Sum Tanh TanhGrad Tile Transpose Unpack ZerosLike
    """.split()  # noqa: SIM905
)
UNIFORM = "StatelessRandomUniformV2"
_SUITED_FOR = {  # An attribute, and its dtypes. Gradients use the first three on shapes.
    "FloorDiv": ("T", {tf.int32}),
    "FloorMod": ("T", {tf.int32, tf.int64}),
    "GatherV2": ("Tparams", {tf.int32}),
    "StatelessRandomGetKeyCounter": ("Tseed", {tf.int32}),
    UNIFORM: ("dtype", {tf.float32}),
}
_PHILOX, _FRACTION = 1, 2**23


def objection(nodes: Sequence[Any]) -> str | None:
    if others := sorted({node.op for node in nodes if not _suits(node)}):
        return f"the model uses the operation {others[0]}"
    if any(_dtype(node, "T") in (tf.float16, tf.bfloat16) for node in nodes):
        return "the model computes with 16 bits"  # XLA keeps more, so other steps would overflow.
    return None


def _suits(node: Any) -> bool:
    attribute, dtypes = _SUITED_FOR.get(node.op, ("", set()))
    return node.op in _SUITED or _dtype(node, attribute) in dtypes


def _dtype(node: Any, attribute: str) -> Any:
    number = attribute in node.attr and node.attr[attribute].type
    return tf.as_dtype(number) if number else tf.variant


def uniform(shape: Any, key: Any, counter: Any) -> Any:
    """TensorFlow's numbers. XLA draws the same words, but makes a float of their other end."""
    words = tf.raw_ops.StatelessRandomUniformFullIntV2(
        shape=shape, key=key, counter=counter, alg=_PHILOX, dtype=tf.uint32
    )
    return tf.cast(words & _FRACTION - 1, tf.float32) / _FRACTION
