"""Python containers come back as they went in."""

import tensorflow_federated as tff

import collections

import attr
import tensorflow as tf

from show import show

Point = collections.namedtuple("Point", "x y")


@attr.s(auto_attribs=True, frozen=True)
class Box:
    corner: Point
    label: str


@tff.tf_computation(Point(tf.float32, tf.float32))
def boxed(point):
    return Box(corner=Point(point.y, point.x), label=tf.constant("flipped"))


@tff.tf_computation(boxed.type_signature.result)
def describe(box):
    print("inside:", type(box).__name__, type(box.corner).__name__)
    return {"all": [box.corner.x, (box.corner.y, True)], "name": box.label}


@tff.federated_computation(tff.type_at_clients(Point(tf.float32, tf.float32)))
def survey(points):
    boxes = tff.federated_map(boxed, points)
    return collections.OrderedDict(
        centre=tff.federated_mean(points),
        boxes=boxes,
        corners=boxes.corner,
        xs=points[0],
        pair=Point(tff.federated_sum(points.x), tff.federated_sum(points["y"])),
    )


@tff.tf_computation(tff.StructType([("a", tf.int32), ("b", tf.bool)]))
def unchanged(struct):
    return struct


for comp in (boxed, describe, survey, unchanged):
    print(comp.type_signature)
show("namedtuple", boxed(Point(1.0, 2.0)))
show("list for it", boxed([3.0, 4.0]))
show("dict for it", boxed({"x": 5.0, "y": 6.0}))
show("attrs", describe(boxed(Point(1.0, 2.0))))
show("placed", survey([Point(0.0, 2.0), Point(4.0, 6.0)]))
show("no container", unchanged((1, False)))
