"""Well-typed federated programs, drawn at random.

A program's body is traced while it is drawn: each step picks from the values so far those that an
operator can take. The TensorFlow code is polymorphic and shared, so each type is traced once.
"""

import contextlib

import numpy as np
import tensorflow as tf
from hypothesis import strategies as st

import fedlab as fl

INT, FLOAT = fl.TensorType(np.int32), fl.TensorType(np.float32, [2])
RECORD = fl.to_type({"n": INT, "v": FLOAT})
NUMBERS = fl.SequenceType(INT)
MEMBERS = [INT, FLOAT, RECORD, NUMBERS]


def _leafwise(integers, floats):
    def apply(*values):
        return tf.nest.map_structure(
            lambda *xs: (integers if xs[0].dtype.is_integer else floats)(*xs), *values
        )

    return apply


# Results stay small, and floats positive, so that no rounding error is magnified.
twist = fl.tf_computation(lambda x: _leafwise(lambda n: (3 * n + 1) % 11, lambda v: 1 / (1 + v))(x))
mix = fl.tf_computation(
    lambda a, b: _leafwise(lambda m, n: (m + 2 * n) % 13, lambda u, v: u / 2 + v / 4)(a, b)
)
add = fl.tf_computation(lambda a, b: _leafwise(tf.add, tf.add)(a, b))
weight = fl.tf_computation(lambda n: n % 3 + 1, INT)
five = fl.tf_computation(lambda: 5)
keys = fl.tf_computation(lambda n: tf.stack([n % 2, 1]), INT)
pick = fl.tf_computation(lambda v, key: tf.cast(v[0] >= 0, tf.int32) + key, FLOAT, INT)


def place(value):
    return getattr(value.type_signature, "placement", None)


def member(value):
    return (
        getattr(value.type_signature, "member", value.type_signature)
        if place(value)
        else value.type_signature
    )


def apply(function, *values):
    if place(values[0]) is None:
        return function(*values)
    return fl.federated_map(function, values if len(values) > 1 else values[0])


class Body:
    """Each method is a kind of step. It returns a new value, or None if nothing fits."""

    def __init__(self, draw, values, depth):
        self.draw, self.values, self.depth = draw, list(values), depth

    def some(self, members=(INT, FLOAT, RECORD), places=(None, fl.SERVER, fl.CLIENTS)):
        fitting = [v for v in self.values if member(v) in members and place(v) in places]
        if not fitting:
            raise LookupError
        # From the end, so that hypothesis's liking for 0 makes long chains.
        return fitting[-1 - self.draw(st.integers(0, len(fitting) - 1))]

    def like(self, value):
        return self.some([member(value)], [place(value)])

    def constant(self):
        return fl.to_value(self.draw(st.integers(0, 9)))

    def evaluated(self):
        return fl.federated_eval(five, self.draw(st.sampled_from([fl.SERVER, fl.CLIENTS])))

    def placed(self):
        where = self.draw(st.sampled_from([fl.SERVER, fl.CLIENTS]))
        return fl.federated_value(self.some(MEMBERS, [None]), where)

    def broadcast(self):
        return fl.federated_broadcast(self.some(MEMBERS, [fl.SERVER]))

    def mapped(self):
        return apply(twist, self.some())

    def mixed(self):
        first = self.some()
        return apply(mix, first, self.like(first))

    def added(self):
        first = self.some()
        return first + self.like(first)

    def zipped(self):
        n = self.some([INT])
        fields = {"n": n, "v": self.some([FLOAT], [place(n)])}
        return fl.federated_zip(fields) if place(n) else fl.to_value(fields)

    def selected(self):
        return self.some([RECORD])[self.draw(st.sampled_from(["n", "v", 0, -1]))]

    def aggregated(self):
        operator = self.draw(
            st.sampled_from([fl.federated_sum, fl.federated_min, fl.federated_max])
        )
        return operator(self.some(places=[fl.CLIENTS]))

    def averaged(self):
        weights = (
            apply(weight, self.some([INT], [fl.CLIENTS])) if self.draw(st.booleans()) else None
        )
        return fl.federated_mean(self.some([FLOAT], [fl.CLIENTS]), weights)

    def folded(self):
        return fl.federated_aggregate(self.some([INT], [fl.CLIENTS]), 0, add, add, twist)

    def keyed(self):
        asked, bound = apply(keys, self.some([INT], [fl.CLIENTS])), fl.federated_value(2, fl.SERVER)
        return fl.federated_select(asked, bound, self.some([FLOAT], [fl.SERVER]), pick)

    def sequenced(self):
        numbers = self.some([NUMBERS])
        match self.draw(st.integers(0, 2)):
            case 0:
                return fl.sequence_map(twist, numbers)
            case 1:
                return fl.sequence_sum(numbers)
        return fl.sequence_reduce(numbers, self.some([INT], [None, place(numbers)]), mix)

    def nested(self):
        """Calls a computation that closes over every value so far."""
        return self._inner(self.values)(self.some())

    def mapped_lambda(self):
        """Maps one that closes over the unplaced tensors."""
        outer = [v for v in self.values if place(v) is None and member(v) != NUMBERS]
        return fl.federated_map(
            self._inner(outer, local=True), self.some(places=[fl.SERVER, fl.CLIENTS])
        )

    def _inner(self, outer, local=False):
        if self.depth >= 2:
            raise LookupError
        steps = LOCAL_STEPS if local else self.steps
        return fl.federated_computation(
            lambda x: Body(self.draw, [*outer, x], self.depth + 1).grow(3, steps)[-1]
        )

    def grow(self, count, steps):
        self.steps = steps
        for step in self.draw(
            st.lists(st.sampled_from(self.steps), min_size=count // 2, max_size=count)
        ):
            with contextlib.suppress(LookupError):
                self.values.append(step(self))
        return self.values


LOCAL_STEPS = [
    Body.mapped,
    Body.mixed,
    Body.added,
    Body.zipped,
    Body.selected,
    Body.constant,
    Body.nested,
]
STEPS = [
    *(Body.aggregated, Body.broadcast, Body.averaged, Body.folded, Body.placed, Body.evaluated),
    *(Body.keyed, Body.sequenced, Body.mapped_lambda, *LOCAL_STEPS),
]
PLANNED_STEPS = [
    *(Body.aggregated, Body.broadcast, Body.averaged),
    *(Body.mapped, Body.mixed, Body.zipped, Body.selected),
]

_integers = st.integers(0, 9)
_floats = st.lists(st.integers(1, 16).map(lambda n: n / 4), min_size=2, max_size=2)
_records = st.fixed_dictionaries({"n": _integers, "v": _floats})


@st.composite
def programs(draw, ends_in_a_sum=False, clients=(3, 1, 2, 5), steps=STEPS):
    """A computation, and arguments for it."""
    count = draw(st.sampled_from(clients))

    def each(values):
        return draw(st.lists(values, min_size=count, max_size=count))

    arguments = {
        "plain": (RECORD, draw(_records)),
        "model": (fl.type_at_server(RECORD), draw(_records)),
        "own": (fl.type_at_clients(RECORD), each(_records)),
        "rows": (fl.type_at_clients(NUMBERS), each(st.lists(_integers, max_size=2))),
    }

    def program(plain, model, own, rows):
        start = [rows, plain, *plain, model, *model, own, *own]
        body = Body(draw, start, 0)
        made = body.grow(10, steps)[len(start) :]
        if ends_in_a_sum:
            made.append(fl.federated_sum(apply(twist, body.some(places=[fl.CLIENTS]))))
        return [own.n, *(value for value in made[:-1] if draw(st.booleans())), *made[-1:]]

    types, values = zip(*arguments.values(), strict=True)
    return fl.federated_computation(program, *types), values
