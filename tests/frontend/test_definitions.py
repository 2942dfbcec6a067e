import functools
import inspect

import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from tests.support.programs import FLOATS, INTS, mean_root, root, scale

AT_SERVER = fl.type_at_server(tf.float32)


@pytest.mark.parametrize(
    ("function", "specs", "signature"),
    [
        (lambda: 1, (), "( -> int32)"),
        (lambda a, b: a, (tf.int32, tf.bool), "(<a=int32,b=bool> -> int32)"),
        (lambda a, b: a, ([tf.int32, tf.bool],), "(<a=int32,b=bool> -> int32)"),
        (lambda a, b: a, ({"b": tf.int32, "a": tf.bool},), "(<b=int32,a=bool> -> bool)"),
        (lambda a: a, (tf.int32, tf.bool), "(<int32,bool> -> <int32,bool>)"),
        (lambda a, b=2: a + b, (tf.int32,), "(int32 -> int32)"),
        (tf.add, (tf.int32, tf.int32), "(<x=int32,y=int32> -> int32)"),
        (tf.function(lambda x: -x), (tf.int32,), "(int32 -> int32)"),
        (functools.partial(lambda a, b: a + b, 1), (tf.int32,), "(int32 -> int32)"),
        (lambda: [1, 2.0, "a", True, ()], (), "( -> <int32,float32,string,bool,<>>)"),
    ],
)
def test_signatures(function, specs, signature):
    assert str(fl.tf_computation(function, *specs).type_signature) == signature


def test_a_polymorphic_computation_is_traced_once_for_each_type():
    traced = []

    @fl.tf_computation
    def add(a, b):
        traced.append(a.dtype)
        return a + b

    assert [add(1, 2), add(3, b=4), add(1.5, 1.0)] == [3, 7, 2.5]
    assert traced == [tf.int32, tf.float32]


def test_a_computation_describes_itself():
    assert repr(mean_root) == (
        "<federated_computation mean_root: ({float32}@CLIENTS -> float32@SERVER)>"
    )
    assert list(inspect.signature(scale).parameters) == ["factor", "x"]
    assert "root" in mean_root.dataflow().svg


def test_every_node_knows_its_line():
    calls = [value for _, value in mean_root.to_building_block().result.locals]
    assert len(calls) == 2
    for call in calls:
        assert call.location.file.endswith("programs.py")
        assert call.location.text == "return fl.federated_mean(fl.federated_map(root, readings))"
    assert root.to_building_block().location.text == "def root(x):"


def branch(x):
    return x if x == 0.0 else -x


@pytest.mark.parametrize(
    ("body", "specs", "message"),
    [
        (lambda s, c: fl.federated_map(scale, (s, c)), (AT_SERVER, FLOATS), "federated_broadcast"),
        (branch, (FLOATS,), "Cannot compare a symbolic value.*federated_map"),
        (lambda x: x or x, (FLOATS,), "Cannot branch on.*federated_map"),
        (lambda x: x * 2, (FLOATS,), "Cannot do arithmetic.*federated_map"),
        (lambda x: tf.square(x), (FLOATS,), "symbolic value.*federated_map"),
        (lambda x: tf.reduce_sum(x), (FLOATS,), "symbolic value.*federated_map"),
        (lambda x: np.mean(x), (FLOATS,), "symbolic value.*federated_map"),
        (lambda x: sum(x), (FLOATS,), "Cannot loop over"),
        (lambda x: root(x), (FLOATS,), r"write fl.federated_map\(root, ...\)"),
        (lambda x: fl.federated_map(root, x), (INTS,), "root takes float32, but would get int32"),
        (lambda x: fl.federated_map(lambda v: v, x), (INTS,), "Decorate it with @fl.tf_comp"),
        (lambda x: fl.federated_map(mean_root, x), (FLOATS,), "cannot use placed values"),
        (lambda x: fl.federated_mean(x), (INTS,), "needs floats, but got int32"),
        (lambda x: fl.federated_mean(x, 2.0), (FLOATS,), "weight.*needs placed values"),
        (lambda x: fl.federated_sum(x), (AT_SERVER,), "needs a value at CLIENTS"),
        (lambda x: fl.federated_sum(x), (fl.type_at_clients((tf.int32, [None])),), "every size"),
        (lambda x: fl.federated_broadcast(x), (FLOATS,), "needs a value at SERVER"),
        (lambda x: fl.federated_value(x, fl.SERVER), (FLOATS,), "no placement"),
        (lambda x: fl.federated_map(x, root), (FLOATS,), "the computation first"),
        (lambda x: fl.federated_zip(x), (FLOATS,), "a struct of placed values"),
        (lambda x: x + 1.0, (FLOATS,), "Cannot do arithmetic"),
        (lambda x, y: x + y, (FLOATS, AT_SERVER), "one type, shape and placement"),
        (lambda x: fl.sequence_sum(x), (FLOATS,), "needs a sequence"),
        (lambda x: fl.federated_secure_sum(x, 3), (FLOATS,), "needs integers"),
        (lambda x: fl.federated_secure_sum(x, x), (INTS,), "an unplaced integer"),
        (lambda x, y: x, (FLOATS,), "needs a type for each parameter"),
        (lambda *xs: xs, (FLOATS,), "each parameter of a computation needs a name"),
    ],
)
def test_mistakes_in_a_federated_body_are_explained(body, specs, message):
    with pytest.raises(TypeError, match=message) as caught:
        fl.federated_computation(body, *specs)
    assert {entry.path.name for entry in caught.traceback} <= {
        "test_definitions.py",
        "fromnumeric.py",
        "_methods.py",
    }


def test_printing_a_symbolic_value_says_how_to_see_values(capsys):
    @fl.federated_computation(FLOATS)
    def printer(x):
        print(x)
        return x

    assert "symbolic" in (printed := capsys.readouterr().out)
    assert "tf.print" in printed


def test_operators_and_symbols_stay_in_their_body():
    with pytest.raises(TypeError, match="only in the body"):
        fl.federated_sum([1, 2])
    leaked = []
    fl.federated_computation(lambda x: leaked.append(x) or x, FLOATS)
    with pytest.raises(TypeError, match="another computation"):
        fl.federated_computation(lambda y: leaked[0], FLOATS)


def test_mistakes_in_tensorflow_code_are_explained():
    outside = tf.Variable(1.0, name="rate")
    with pytest.raises(TypeError, match=r"variable 'rate'.*Pass the value as an argument"):
        fl.tf_computation(lambda x: x * outside, tf.float32)
    with pytest.raises(TypeError, match=r"use fl\.federated_map"):
        fl.tf_computation(lambda x: x, FLOATS)

    def mixes_dtypes(x):
        return x + tf.constant(1)

    with pytest.raises(TypeError, match="int32") as caught:
        fl.tf_computation(mixes_dtypes, tf.float32)
    assert "return x + tf.constant(1)" in caught.value.__notes__[0]


def test_the_switch_shows_library_frames(monkeypatch):
    monkeypatch.setenv("FEDLAB_FULL_TRACEBACKS", "1")
    with pytest.raises(fl.ClientError) as caught:
        mean_root([-1.0])
    assert "engine.py" in {entry.path.name for entry in caught.traceback}


def scaled(x, by=2.0):
    return tf.multiply(x, by)


def test_a_parameter_with_a_default_never_swallows_another_argument():
    polymorphic = fl.tf_computation(scaled)

    @fl.federated_computation(FLOATS, FLOATS)
    def program(a, b):
        ways = (a, b), {"by": b, "x": a}, a, fl.federated_zip((a, b))
        return [fl.federated_map(polymorphic, way) for way in ways]

    *spread, whole = program([3.0], [10.0])
    assert (spread, list(whole[0])) == ([[30.0], [30.0], [6.0]], [6.0, 20.0])
    assert fl.tf_computation(scaled, tf.float32, tf.float32)(3.0, 10.0) == 30.0
    with pytest.raises(TypeError, match="could be its first parameter or several"):
        fl.tf_computation(scaled, (tf.float32, tf.float32))


def test_global_random_generators_are_refused_and_left_working():
    for draw in (
        lambda: tf.keras.random.normal([]),
        lambda: tf.random.get_global_generator().normal([]),
    ):
        for _ in range(2):  # Before the generator exists, and after.
            with pytest.raises(TypeError, match=r"use tf\.random\.normal"):
                fl.tf_computation(draw)
            assert draw() != draw()


def test_more_mistakes_in_tensorflow_code():
    with pytest.raises(TypeError, match="only in the body"):
        fl.tf_computation(lambda x: fl.federated_mean(x), tf.float32)
    for decorator in (fl.tf_computation, fl.federated_computation):
        with pytest.raises(ValueError, match="returned None"):
            decorator(lambda: None)

    def asserts(x):
        assert x > 0
        return x

    with pytest.raises(TypeError) as caught:
        fl.tf_computation(asserts, tf.float32)
    assert "tf.Assert" in caught.value.__notes__[1]


def test_tables_from_a_file_and_from_keras(tmp_path):
    (path := tmp_path / "words.txt").write_text("a\nb\n")
    index = tf.lookup.TextFileIndex

    @fl.tf_computation(tf.string)
    def look_up(word):
        lines = tf.lookup.TextFileInitializer(
            str(path), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
        )
        layer = tf.keras.layers.StringLookup(vocabulary=["a", "b"])
        return tf.lookup.StaticVocabularyTable(lines, 1).lookup(word), layer(word)

    assert [look_up("b"), look_up("?")] == [(1, 2), (2, 0)]


def test_check_returns_type():
    checked = fl.check_returns_type(lambda x: x, tf.int32)
    assert fl.tf_computation(checked, tf.int32)(3) == fl.federated_computation(checked, tf.int32)(3)
    for decorator in (fl.tf_computation, fl.federated_computation):
        with pytest.raises(TypeError, match="returns float32, but is declared to return int32"):
            decorator(checked, tf.float32)


def test_a_field_can_be_carried_through_any_number_of_steps():
    @fl.federated_computation({"w": tf.float32, "rate": tf.float32})
    def program(state):
        for _ in range(300):
            state = fl.to_value({"w": root(state.w), "rate": state.rate})
        return state

    assert program({"w": 1.0, "rate": 0.5}) == {"w": 1.0, "rate": 0.5}


def test_as_in_tff_only_a_placed_slice_keeps_its_names():
    fields = {"a": tf.int32, "b": tf.int32, "c": tf.int32}
    assert fl.federated_computation(lambda x: x[1:], fl.type_at_server(fields))((1, 2, 3)) == {
        "b": 2,
        "c": 3,
    }
    assert fl.federated_computation(lambda x: x[1:], fields)((1, 2, 3)) == [2, 3]


def test_a_mapped_lambda_cannot_close_over_a_sequence():
    def program(numbers, values):
        return fl.federated_map(
            fl.federated_computation(lambda x: fl.sequence_sum(numbers)), values
        )

    with pytest.raises(TypeError, match="Pass that sequence as an argument"):
        fl.federated_computation(program, fl.SequenceType(tf.int32), INTS)


def test_a_node_answers_as_tffs_building_blocks_do():
    node = mean_root.to_building_block()
    assert (node.is_lambda(), node.is_call(), node.proto.WhichOneof("computation")) == (
        True,
        False,
        "lambda",
    )
