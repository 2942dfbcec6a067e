"""Convolutions and pooling as slices and matrix products, for XLA.

On a CPU its own kernels for their gradients take up to 30 times as long. For small batches of small
images, this also beats TensorFlow's kernels. The axes are example, height, width and channel.
"""

import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from fedlab.graphs import tf

MOST_NUMBERS = 1_500_000
"""In all the windows of a step. With more, TensorFlow is faster. It is at a third of that if no
kernel is trained."""
_LONGEST_WINDOW = 11  # Along one axis. Each offset is a slice that XLA must compile.


class Unsuited(Exception):
    """Its text says why TensorFlow must run the step without XLA."""


class _Axis(NamedTuple):
    """How a window moves along the height or the width. `padding` is before and after."""

    position: int
    length: int
    window: int
    stride: int
    padding: tuple[int, int]

    @property
    def places(self) -> int:
        return (self.length + sum(self.padding) - self.window) // self.stride + 1

    def slices(self, images: Any, filler: float = 0.0) -> list[Any]:
        """For each offset in the window, the numbers that are there, at all its places."""
        if any(self.padding):
            amounts = self._only(self.padding, (0, 0))
            images = tf.pad(images, amounts, constant_values=tf.constant(filler, images.dtype))
        return [images[tuple(self._only(part, slice(None)))] for part in self._offsets()]

    def added_back(self, slices: Sequence[Any]) -> Any:
        """The gradient of `slices`."""
        shape = slices[0].shape.as_list()
        shape[self.position] = self.length + sum(self.padding)
        whole = tf.add_n(
            [
                tf.raw_ops.StridedSliceGrad(
                    shape=shape,
                    begin=self._only(part.start, 0),
                    end=[*shape[: self.position], part.stop, *shape[self.position + 1 :]],
                    strides=self._only(part.step, 1),
                    dy=one,
                )
                for part, one in zip(self._offsets(), slices, strict=True)
            ]
        )
        inside = slice(self.padding[0], self.padding[0] + self.length)
        return whole[tuple(self._only(inside, slice(None)))]

    def _offsets(self) -> list[slice]:
        reach = (self.places - 1) * self.stride + 1
        return [slice(at, at + reach, self.stride) for at in range(self.window)]

    def _only(self, here: Any, elsewhere: Any) -> list[Any]:
        return [here if index == self.position else elsewhere for index in range(4)]


def _axes(node: Any, images: Sequence[int], window: Sequence[int]) -> list[_Axis]:
    """The height and the width."""
    attr = {name: list(value.list.i) for name, value in node.attr.items()}
    is_dilated = set(attr.get("dilations", [1])) != {1}
    if is_dilated or ("data_format" in attr and node.attr["data_format"].s != b"NHWC"):
        raise Unsuited(f"the model uses {node.op} with dilation or with the channels first")
    axes = []
    for index, size in enumerate(window, 1):
        if size > _LONGEST_WINDOW:
            raise Unsuited(f"the model uses {node.op} with a window of {size}")
        length, stride = images[index], attr["strides"][index]
        before, after = attr.get("explicit_paddings", [])[2 * index :][:2] or (0, 0)
        if node.attr["padding"].s == b"SAME":
            total = max((length - 1) // stride * stride + size - length, 0)
            before, after = total // 2, total - total // 2
        axes.append(_Axis(index, length, size, stride, (before, after)))
    return axes


def _shape(node: Any, tensor: Any) -> list[int]:
    if not tensor.shape.is_fully_defined() or not tensor.shape.num_elements():
        raise Unsuited(f"the size of the images of a {node.op} is not known before it runs")
    return tensor.shape.as_list()


def _sizes(node: Any, vector: Any) -> list[int]:
    """Of an operand that is a shape. `get_static_value` would not see through its arithmetic."""
    return _shape(node, tf.fill(vector, 0))


def _axes_of_filter(node: Any, images: Sequence[int], kernel: Sequence[int]) -> list[_Axis]:
    if images[3] != kernel[2]:
        raise Unsuited("the model has a convolution with groups")
    return _axes(node, images, kernel[:2])


def _patches(images: Any, axes: Sequence[_Axis]) -> Any:
    """A row for each place of the window, with the numbers in it in the order of a kernel."""
    for axis in reversed(axes):
        images = tf.concat(axis.slices(images), 3)
    return _as_rows(images)


def _as_rows(tensor: Any) -> Any:
    return tf.reshape(tensor, [-1, tensor.shape[-1]])


def _result_shape(images: Sequence[int], axes: Sequence[_Axis], channels: int) -> list[int]:
    return [images[0], axes[0].places, axes[1].places, channels]


def _convolve(node: Any, images: Any, kernel: Any) -> Any:
    shape, kernel_shape = _shape(node, images), _shape(node, kernel)
    axes = _axes_of_filter(node, shape, kernel_shape)
    products = _patches(images, axes) @ _as_rows(kernel)
    return tf.reshape(products, _result_shape(shape, axes, kernel_shape[3]))


def _kernel_gradient(node: Any, images: Any, sizes: Any, gradient: Any) -> Any:
    kernel_shape = _sizes(node, sizes)
    patches = _patches(images, _axes_of_filter(node, _shape(node, images), kernel_shape))
    rows = tf.reshape(gradient, [-1, kernel_shape[3]])
    return tf.reshape(tf.matmul(patches, rows, transpose_a=True), kernel_shape)


def _images_gradient(node: Any, sizes: Any, kernel: Any, gradient: Any) -> Any:
    shape, kernel_shape = _sizes(node, sizes), _shape(node, kernel)
    axes = _axes_of_filter(node, shape, kernel_shape)
    rows = tf.reshape(gradient, [-1, kernel_shape[3]])
    patches = tf.matmul(rows, _as_rows(kernel), transpose_b=True)
    images = tf.reshape(patches, _result_shape(shape, axes, math.prod(kernel_shape[:3])))
    for axis in axes:
        images = axis.added_back(tf.split(images, axis.window, 3))
    return images


def _axes_of_pool(node: Any, images: Sequence[int]) -> list[_Axis]:
    window = list(node.attr["ksize"].list.i)
    axes = _axes(node, images, window[1:3])
    if window[3] != 1:
        raise Unsuited("the model pools over channels")
    return axes


def _greatest(images: Any, axis: _Axis) -> Any:
    return functools.reduce(tf.maximum, axis.slices(images, -math.inf))


def _max_pool(node: Any, images: Any) -> Any:
    height, width = _axes_of_pool(node, _shape(node, images))
    return _greatest(_greatest(images, width), height)


def _max_pool_gradient(node: Any, images: Any, pooled: Any, gradient: Any) -> Any:
    """As in TensorFlow, the first of a window's greatest numbers gets all of it."""
    height, width = _axes_of_pool(node, _shape(node, images))
    rows = _greatest(images, width)
    gradient = tf.reshape(gradient, pooled.shape)
    for axis, given, greatest in ((height, rows, pooled), (width, images, rows)):
        parts = []
        for one in axis.slices(given, -math.inf)[:-1]:
            is_greatest, zero = tf.equal(one, greatest), tf.zeros([], gradient.dtype)
            parts.append(tf.where(is_greatest, gradient, zero))
            gradient = tf.where(is_greatest, zero, gradient)
        gradient = axis.added_back([*parts, gradient])
    return gradient


def _shares(axis: _Axis, dtype: Any) -> Any:
    """For each place of the window: 1 over how many of its numbers are not padding."""
    starts = np.arange(axis.places) * axis.stride - axis.padding[0]
    counts = np.minimum(starts + axis.window, axis.length) - np.maximum(starts, 0)
    return tf.constant(1 / counts.reshape(-1, *[1] * (3 - axis.position)), dtype)


def _average_pool(node: Any, images: Any) -> Any:
    for axis in _axes_of_pool(node, _shape(node, images)):
        images = tf.add_n(axis.slices(images)) * _shares(axis, images.dtype)
    return images


def _average_pool_gradient(node: Any, sizes: Any, gradient: Any) -> Any:
    shape = _sizes(node, sizes)
    axes = _axes_of_pool(node, shape)
    gradient = tf.reshape(gradient, _result_shape(shape, axes, shape[3]))
    for axis in axes:
        gradient = axis.added_back([gradient * _shares(axis, gradient.dtype)] * axis.window)
    return gradient


REWRITES: dict[str, Callable[..., Any]] = {
    "Conv2D": _convolve,
    "Conv2DBackpropFilter": _kernel_gradient,
    "Conv2DBackpropInput": _images_gradient,
    "MaxPool": _max_pool,
    "MaxPoolGrad": _max_pool_gradient,
    "AvgPool": _average_pool,
    "AvgPoolGrad": _average_pool_gradient,
}
"""Each takes the node and its inputs."""


class Rewriter:
    """Rewrites the nodes of one step, until their windows hold too many numbers."""

    def __init__(self, functions: Iterable[Any]) -> None:
        ops = (node.op for function in functions for node in function.node_def)
        self._most = MOST_NUMBERS if "Conv2DBackpropFilter" in ops else MOST_NUMBERS // 3
        # A transposed convolution and a gradient are one operation, so those are counted apart.
        self._forward = self._transposed = 0

    @property
    def numbers(self) -> int:
        """About how many the forward pass reads from its windows."""
        return max(self._forward, self._transposed)

    def rewrite(self, node: Any, inputs: Sequence[Any]) -> Any:
        if not inputs[-1].dtype.is_floating:
            raise Unsuited(f"the model uses {node.op} on integers")
        match node.op:
            case "Conv2D":
                self._forward += _numbers(node, _shape(node, inputs[0]), _shape(node, inputs[1]))
            case "MaxPool" | "AvgPool":
                window = node.attr["ksize"].list.i[1:]
                self._forward += _numbers(node, _shape(node, inputs[0]), window)
            case "Conv2DBackpropInput":
                self._transposed += _numbers(node, _sizes(node, inputs[0]), _shape(node, inputs[1]))
        if self.numbers > self._most:
            raise Unsuited("the model's convolutions are faster without it at this batch size")
        return REWRITES[node.op](node, *inputs)


def _numbers(node: Any, images: Sequence[int], window: Sequence[int]) -> int:
    axes = _axes(node, images, window[:2])
    return math.prod([*_result_shape(images, axes, images[3]), *window[:2]])
