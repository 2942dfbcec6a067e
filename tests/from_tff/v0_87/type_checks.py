"""Types with NumPy dtypes and tuple shapes."""

import tensorflow_federated as tff

import collections

import numpy as np
import tensorflow as tf

from show import attempt, show

image = tff.TensorType(np.uint8, (None, 8, 8))
batch = tff.StructWithPythonType([("x", image), ("y", np.int64)], collections.OrderedDict)
data = tff.FederatedType(tff.SequenceType(batch), tff.CLIENTS)
function = tff.FunctionType(data, tff.FederatedType([np.float32, np.bool_], tff.SERVER))
print(function.compact_representation())
print(function.formatted_representation())
print(repr(image), repr(function.result))
show("tensor", [image.dtype == np.uint8, image.dtype.name, image.shape, batch.y.shape])
show("unknown rank", tff.TensorType(np.int32, None).shape)
show("defined", [tff.types.is_shape_fully_defined(s) for s in (image.shape, (2, 3))])
show("elements", tff.types.num_elements_in_shape((2, 3)))
show("classes", [isinstance(batch, tff.StructType), isinstance(data, tff.Type)])
show("placement", [data.placement is tff.CLIENTS, data.all_equal, data.placement])
show("children", list(batch.children()))
show("hashable", len({image, tff.TensorType(np.uint8, [None, 8, 8]), batch}))
show("count", tff.types.count(function, lambda t: isinstance(t, tff.TensorType)))
show("contains", tff.types.contains(data, lambda t: isinstance(t, tff.SequenceType)))
show("integers", tff.types.is_structure_of_integers(batch))
show("shape pair", tff.to_type((np.float32, [2, None])))
show("dataset spec", tff.types.tensorflow_to_type(tf.data.DatasetSpec(tf.TensorSpec([3], tf.bool))))
show("restored", tff.types.deserialize_type(tff.types.serialize_type(function)))
small = tff.TensorType(np.uint8, (1, 8, 8))
wide, narrow = tff.FunctionType(image, small), tff.FunctionType(small, image)
show("functions", [narrow.is_assignable_from(wide), wide.is_assignable_from(narrow)])
attempt("assignable", lambda: image.check_assignable_from(small))
attempt("equivalent", lambda: image.check_equivalent_to(small))
attempt("placed twice", lambda: tff.FederatedType(data, tff.SERVER))
attempt("sequence of placed", lambda: tff.SequenceType(data))
attempt("nested sequence", lambda: tff.SequenceType(tff.SequenceType(np.int32)))
