"""The helpers in tff.structure, and check_returns_type."""

import tensorflow_federated as tff

import collections

import tensorflow as tf

from show import attempt, show

Struct = tff.structure.Struct
state = Struct([("step", 1), (None, 2.5), ("inner", Struct([("a", 3), ("b", 4)]))])
print(state, repr(state))
show("access", [state.step, state[1], state[2].b, state["step"], len(state), state[:2]])
show("names", [tff.structure.name_list(state), tff.structure.has_field(state, "inner")])
show("flatten", tff.structure.flatten(state))
show("pack", tff.structure.pack_sequence_as(state, [9, 8, 7, 6]))
show("map", tff.structure.map_structure(lambda a, b: a + b, state, state))
show("to_odict", tff.structure.to_odict(state.inner))
show("same", tff.structure.is_same_structure(state, state.inner))
nested = collections.OrderedDict(z=[1, 2], y=collections.OrderedDict(k=3))
show("shallow", tff.structure.from_container(nested))
show("deep", tff.structure.from_container(nested, recursive=True))
show("update", tff.structure.update_struct(state.inner, b=40))
show("update a dict", tff.structure.update_struct(nested, z=0))
attempt("unnamed to_odict", lambda: tff.structure.to_odict(state))
attempt("repeated name", lambda: Struct([("a", 1), ("a", 2)]))
Progress = collections.namedtuple("Progress", "round loss")
progress_type = tff.to_type(Progress(tf.int32, tf.float32))


@tff.tf_computation(progress_type)
@tff.check_returns_type(progress_type)
def advance(progress):
    return tff.structure.update_struct(progress, round=progress.round + 1)


def mistaken():
    @tff.tf_computation(progress_type)
    @tff.check_returns_type(tf.int32)
    def loss(progress):
        return progress.loss


print(advance.type_signature)
show("advance", advance(Progress(4, 0.5)))
attempt("wrong return type", mistaken)
