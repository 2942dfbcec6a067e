import numpy as np
import pytest
import tensorflow as tf

import fedlab as fl
from tests.support.programs import FLOATS

python_runs = []


@fl.tf_computation(tf.float32)
def root(x):
    python_runs.append(1)
    shifted = x + 0.0
    result = tf.sqrt(shifted)
    return result * 1.0


@fl.federated_computation(FLOATS)
def mean_root(readings):
    return fl.federated_mean(fl.federated_map(root, readings))


def test_the_root_of_a_negative_number_is_blamed_on_its_client_step_and_line(every_way):
    with fl.trace() as trace:
        mean_root([4.0, 1.0, 9.0])
        assert trace.first_nonfinite() is None
        mean_root([4.0, -1.0, 9.0, -4.0])
        mean_root([-4.0])
    runs = len(python_runs)
    found = trace.first_nonfinite()
    assert (found.round, found.client, found.step, found.kind) == (2, 1, "root", "NaN")
    assert (found.clients, found.from_input, found.operation) == ((1, 3), False, "Sqrt")
    assert found.source.text == "result = tf.sqrt(shifted)"
    assert "fl.federated_map(root, readings)" in found.called_at.text
    assert "NaN in round 2 of mean_root, on clients 1, 3: in the output of root." in repr(found)
    assert len(python_runs) == runs
    assert np.isnan(found.replay())
    assert trace.first_nonfinite(round=3).client == 0


def test_a_division_at_the_server_is_blamed_on_no_client(main_ways):
    @fl.tf_computation(tf.float32)
    def normalise(x):
        return {"fine": x, "ratio": x / x}

    program = fl.federated_computation(
        lambda v: fl.federated_map(normalise, fl.federated_mean(v)), FLOATS
    )
    with fl.trace() as trace:
        program([1.0, -1.0])
    found = trace.first_nonfinite()
    assert (found.client, found.clients, found.step, found.field) == (
        None,
        (),
        "normalise",
        "ratio",
    )
    assert "at the server" in repr(found) and "x / x" in found.source.text
    assert np.isnan(trace.replay("normalise")["ratio"])


def test_one_that_was_passed_in_is_blamed_on_the_argument(main_ways):
    with fl.trace() as trace:
        mean_root({"ann": 1.0, "bo": np.inf})
    found = trace.first_nonfinite()
    assert (found.client, found.step, found.kind, found.from_input) == (
        "bo",
        "readings",
        "Inf",
        True,
    )


def test_a_sum_that_overflows_is_the_servers_and_large_numbers_are_no_fault():
    add = fl.federated_computation(fl.federated_sum, fl.type_at_clients((tf.float32, [2])))
    with fl.trace() as trace:
        add([[3e38, 3e38], [0, 1e-30]])
        assert trace.first_nonfinite() is None
        add([[3e38, 0], [3e38, 0]])
    found = trace.first_nonfinite()
    assert (found.round, found.client, found.step, found.kind) == (2, None, "federated_sum", "Inf")
    assert trace.client_table("federated_sum").loc[1].tolist() == pytest.approx(
        [3e38 * 2**0.5, 1e-30], rel=1e-6, abs=0
    )


BATCH = fl.SequenceType({"x": tf.float32, "y": tf.float32})


@fl.tf_computation(tf.float32, BATCH)
def train(w, data):
    mask = tf.constant([0.0, -np.inf])
    for batch in data:
        tf.print("saw", batch["x"])
        w += tf.reduce_max(tf.nn.softmax(mask + w)) * 0.0
        w += tf.math.log(batch["x"]) + batch["y"]
    return w


@fl.federated_computation(fl.type_at_server(tf.float32), fl.type_at_clients(BATCH))
def averaging(w, data):
    return fl.federated_mean(fl.federated_map(train, (fl.federated_broadcast(w), data)))


def dataset(xs, ys):
    return tf.data.Dataset.from_tensor_slices({"x": xs, "y": ys})


@pytest.mark.parametrize("main_ways", ["localhost"], indirect=True)
def test_the_line_is_found_inside_a_loop_and_a_masks_infinity_is_not_blamed(main_ways, capfd):
    with fl.trace() as trace:
        averaging(0.0, {"a": dataset([1.0], [1.0]), "b": dataset([1.0, 0.0], [1.0, 1.0])})
    capfd.readouterr()
    found = trace.first_nonfinite()
    assert (found.client, found.kind, found.operation) == ("b", "Inf", "Log")
    assert (found.from_input, found.source.text.startswith("w += tf.math.log")) == (False, True)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("main_ways", ["batched", "reference"], indirect=True)
def test_a_nan_in_a_clients_data_is_traced_to_its_element(main_ways):
    with fl.trace() as trace:
        averaging(0.0, [dataset([1.0], [1.0]), dataset([1.0, 1.0], [1.0, np.nan])])
    found = trace.first_nonfinite()
    assert (found.client, found.step, found.from_input) == (1, "train", True)
    assert "It came in with the input: field y of element 1 of data." in repr(found)


def test_a_generator_is_not_read_again_to_find_the_line():
    reads = []

    def rows():
        reads.append(1)
        yield {"x": -1.0, "y": 0.0}

    spec = {name: tf.TensorSpec([], tf.float32) for name in "xy"}
    data = tf.data.Dataset.from_generator(rows, output_signature=spec)
    with fl.trace() as trace:
        averaging(0.0, [data])
    found = trace.first_nonfinite()
    assert (found.client, found.from_input, found.source, len(reads)) == (
        0,
        None,
        found.called_at,
        1,
    )


def test_looking_into_a_dataset_does_not_move_its_shuffle_on():
    def orders(look):
        data = dataset([-1.0, 2.0, 3.0, 4.0, 5.0], [0.0] * 5).shuffle(5, seed=1)
        with fl.trace() as trace:
            averaging(0.0, [data])
        if look:
            trace.first_nonfinite().replay()
        return [float(row["x"]) for row in data]

    assert orders(look=True) == orders(look=False)


def test_an_option_stops_the_run_at_the_step(main_ways):
    with fl.trace(stop_at_nonfinite=True) as trace:
        mean_root([4.0])
        with pytest.raises(fl.NonFiniteError, match=r"NaN in round 2 .* on client 'bo'") as raised:
            mean_root({"ann": 4.0, "bo": -1.0})
        assert mean_root([9.0]) == 3
    assert raised.value.finding == trace.first_nonfinite()
    assert "tf.sqrt" in str(raised.value)
    assert [step.name for step in trace.runs[1].steps] == ["readings", "root"]


def test_it_stops_at_an_argument_too():
    with fl.trace(stop_at_nonfinite=True) as trace, pytest.raises(fl.NonFiniteError) as raised:
        mean_root([1.0, np.nan])
    assert (raised.value.finding.step, len(trace.runs)) == ("readings", 1)


NUMBERS = fl.SequenceType(tf.float32)


def found_in(step, *datasets):
    program = fl.federated_computation(
        lambda data: fl.federated_map(fl.tf_computation(step, NUMBERS), data),
        fl.type_at_clients(NUMBERS),
    )
    with fl.trace() as trace:
        program(datasets)
    return trace.first_nonfinite()


def test_a_nan_in_the_data_that_the_step_mends_is_not_blamed():
    def root_of_sum(data):
        total = data.reduce(0.0, lambda a, b: a + tf.where(tf.math.is_nan(b), 0.0, b))
        return tf.sqrt(total)

    found = found_in(root_of_sum, [np.nan, -5.0])
    assert (found.from_input, found.operation) == (False, "Sqrt")
    assert "The input has one too, in element 0 of the dataset." in repr(found)


def test_in_shuffled_data_an_element_is_counted_unshuffled_and_a_line_comes_with_a_caveat():
    def add_up(data):
        total = tf.Variable(0.0)
        for number in data:
            total.assign_add(number * 2)
        return total + 1

    numbers = np.where(np.arange(100) == 70, np.nan, 1).astype(np.float32)
    found = found_in(add_up, tf.data.Dataset.from_tensor_slices(numbers).shuffle(100))
    assert "came in with the input: element 70 of the dataset (unshuffled)" in repr(found)
    assert "In a second run, with new random numbers, it was first read at" in repr(found)


def test_a_finding_leads_to_its_own_call_though_the_computation_was_defined_again():
    def define():
        return fl.federated_computation(lambda x: fl.federated_map(root, x), FLOATS)

    with fl.trace() as trace:
        define()([-1.0, 4.0])
        again = define()
        again([25.0, 4.0])
    found = trace.first_nonfinite()
    exact = trace.client_values("root", inputs=True, round=1, computation=found.computation)
    assert exact == found.trace.client_values("root", inputs=True) == {0: -1, 1: 4}
    assert "lambda has been defined again since" in repr(found)
    assert trace.first_nonfinite(computation=again) is None


@pytest.mark.parametrize("size", [10_000, 50_000], ids=["dropped later", "never fitted"])
def test_an_inf_that_is_meant_does_not_hide_the_first_nan_or_cost_it_its_evidence(size):
    @fl.tf_computation(tf.float32, (tf.float32, [size]))
    def clipped_root(limit, x):
        bound = limit * 2
        return tf.minimum(x, bound) * tf.sqrt(x)

    @fl.federated_computation(fl.type_at_server(tf.float32), FLOATS)
    def program(limit, x):
        wide = fl.federated_map(fl.tf_computation(lambda x: tf.fill([size], x)), x)
        return fl.federated_map(clipped_root, (fl.federated_broadcast(limit), wide))

    with fl.trace(max_bytes=4 * 2**20) as trace:
        for round in range(1, 8):
            program(np.inf, [-1.0 if (round, at) == (3, 3) else 1.0 for at in range(8)])
    assert "The first NaN is in round 3" in repr(trace.first_nonfinite())
    found = trace.first_nonfinite(only_nan=True)
    assert (found.round, found.client, found.operation) == (3, 3, "Sqrt")
    with fl.trace(stop_at_nonfinite="nan"):
        program(np.inf, [1.0])
        with pytest.raises(fl.NonFiniteError, match="NaN in round 2"):
            program(np.inf, [-1.0])


def test_a_saved_trace_has_the_line_of_each_independent_nan_or_says_why_not(tmp_path):
    with fl.trace() as trace:
        for _ in range(14):
            mean_root([4.0, -1.0])
        mean_root([-4.0, 1.0])
    trace.save(tmp_path / "run.fedtrace")
    saved = fl.load_trace(tmp_path / "run.fedtrace")
    other, unsearched = saved.first_nonfinite(round=15), saved.first_nonfinite(round=14)
    assert (other.operation, other.why_no_line) == ("Sqrt", "")
    assert "not known: call first_nonfinite(round=14) before you save" in repr(unsearched)
