"""Builds types, takes them apart and compares them."""

import tensorflow_federated as tff

import collections

import tensorflow as tf

from show import attempt, show

matrix = tff.TensorType(tf.float32, [None, 3])
record = tff.to_type(collections.OrderedDict(x=matrix, y=(tf.int64, [None]), tag=tf.string))
placed = tff.FederatedType(tff.SequenceType(record), tff.CLIENTS)
function = tff.FunctionType([tff.type_at_server(matrix), placed], tff.type_at_server(()))
print(function)
print(function.formatted_representation())
print(function.parameter[1].member.element.y.compact_representation())
print(repr(matrix), repr(tff.type_at_server(tf.int32)), repr(tff.SequenceType(tf.bool)))
print(tff.TensorType(tf.int32, tf.TensorShape(None)), tff.FunctionType(None, tf.bool))
print(tff.type_at_clients(tf.int32, all_equal=True), tff.CLIENTS, placed.placement)
print(tff.to_type([("a", tf.int32), ("b", [tf.bool, tf.TensorSpec([2], tf.float64)])]))
show("tensor", [matrix.dtype, matrix.shape.as_list(), matrix.shape.rank])
show("defined", matrix.shape.is_fully_defined())
show("struct", [len(record), dir(record), record["tag"], record.python_container.__name__])
show("elements", tff.structure.to_elements(record))
show("all_equal", [placed.all_equal, function.result.all_equal])
for t in (matrix, record, placed.member, placed, function):
    print(t.is_tensor(), t.is_struct(), t.is_sequence(), t.is_federated(), t.is_function())
pairs = {
    "known size": (matrix, tff.TensorType(tf.float32, [5, 3])),
    "names": (tff.StructType([("a", tf.int32)]), tff.StructType([tf.int32])),
    "containers": (tff.to_type([tf.int32, tf.bool]), tff.to_type((tf.int32, tf.bool))),
    "all equal": (tff.type_at_clients(tf.int32), tff.type_at_clients(tf.int32, True)),
    "placements": (tff.type_at_clients(tf.int32), tff.type_at_server(tf.int32)),
}
for label, (a, b) in pairs.items():
    show(label, [a.is_assignable_from(b), b.is_assignable_from(a), a.is_equivalent_to(b), a == b])
attempt("check", lambda: matrix.check_assignable_from(record))
attempt("check_tensor", matrix.check_tensor)
attempt("not a type", lambda: tff.to_type(3))
show("specs", tff.framework.type_to_tf_tensor_specs(record)["x"].shape.as_list())
show("from tensors", tff.framework.type_from_tensors([tf.zeros([2]), tf.constant(1)]))
show("floats", [tff.types.is_structure_of_floats(t) for t in (matrix, record)])
