from fedlab.views import words
from fedlab.views.pictures.placements.view import draw_placements
from tests.views.drawn import placements


def test_a_round_reads_from_the_server_down_and_up_again(call):
    lines = placements(call("three")).text.splitlines()
    assert "3 clients, counted from argument 'readings'" in lines[1]
    assert lines[3:] == [
        "SERVER ×1",
        "  argument model: float32@SERVER",
        "    ↓ federated_broadcast of model: float32@SERVER → float32@CLIENTS",
        "CLIENTS ×3: ann, bo, cy",
        "  argument readings: {float32}@CLIENTS",
        "  federated_map(train): {<delta=float32,count=int32>}@CLIENTS",
        "    ↓ federated_mean of train.delta: {float32}@CLIENTS → float32@SERVER",
        "    ↓ federated_sum of train.count: {int32}@CLIENTS → int32@SERVER",
        "SERVER ×1",
        "  federated_map(update): float32@SERVER",
        "returns <float32@SERVER,int32@SERVER>",
    ]


def test_each_client_has_a_column_and_an_arrow_each_way(call, seen):
    picture = placements(call("three"))
    drawn = seen(picture)
    assert {"ann", "bo", "cy"} <= set(drawn.texts)
    assert drawn.texts.count("train") == 3
    assert picture.svg.count('class="edge"') == 6
    assert "zip" not in drawn.text and "select" not in drawn.text


def test_many_clients_share_a_column(call, seen):
    assert {"×1,000", "997 more", "client 999"} <= set(seen(placements(call("thousand"))).texts)


def test_two_failed_clients_both_get_a_column(call, seen):
    picture = placements(call("two_failed"))
    texts = seen(picture).texts
    assert {"client 2", "client 4", "3 more"} <= set(texts) and texts.count("✗ train") == 2


def test_the_lines_of_an_error_stay_apart_in_a_heading():
    assert words.gist("not in [0, 4)\n\nIt failed.\nTry  again", 80) == (
        "not in [0, 4) · It failed. Try again"
    )


def test_only_the_failed_client_is_marked(call, seen):
    texts = seen(placements(call("failed_among_many"))).texts
    assert "client 17" in texts
    assert (texts.count("✗ train"), texts.count("train")) == (1, 3)


def test_a_step_has_a_part_in_each_clients_column(call):
    run = call("three")
    drawing = draw_placements(run)
    keys = drawing.keys[next(step.id for step in run.steps if step.name == "train")]
    assert [drawing.columns.get(key) for key in keys[:4]] == [[0], [1], [2], None]


def test_nested_rounds_cross_twice(call):
    assert placements(call("nested")).text.count("CLIENTS ×3") == 2


def test_a_long_program_says_what_it_folded(call, seen):
    drawn = seen(placements(call("long")))
    assert "… 48 more steps: halve ×48" in drawn.texts
    assert drawn.texts.count("halve") == 60 - 48


def test_unplaced_work_comes_before_placed_work(call):
    text = placements(call("mixed")).text
    assert "counted from default_num_clients" in text
    assert text.index("UNPLACED") < text.index("halve") < text.index("CLIENTS ×3")


def test_a_long_type_keeps_its_placement_and_is_whole_in_a_tooltip(call, seen):
    drawn = seen(placements(call("many_tensors")))
    assert "{<layer_0=float32[2],…+99>}@CLIENTS" in drawn.texts
    assert "layer_99=float32[2]>}@CLIENTS" in drawn.tooltips


def test_both_placements_always_show_with_their_cardinalities(any_call):
    lines = placements(any_call).text.splitlines()
    assert "SERVER ×1" in lines
    assert any(line.startswith(f"CLIENTS ×{len(any_call.clients):,}") for line in lines)


def test_a_placement_at_which_nothing_ran_says_why(call, seen):
    assert "the call failed before any step here" in seen(placements(call("failed_at_once"))).texts
    assert seen(placements(call("plain"))).texts.count("no step ran here") == 2
    assert "here" not in placements(call("three")).text


def test_the_weights_of_a_mean_cross_too(call, seen):
    picture = placements(call("weighted"))
    assert picture.text.splitlines()[-4:-2] == [
        "    ↓ federated_mean of train.delta: {float32}@CLIENTS → float32@SERVER",
        "    ↓ and its weights from train.count: {int32}@CLIENTS",
    ]
    assert "and its weights from train.count" in seen(picture).texts


def test_a_select_is_a_round_trip(call):
    picture = placements(call("select"))
    lines = picture.text.splitlines()
    start = lines.index("  argument keys: {int32[2]}@CLIENTS") + 1
    assert lines[start : start + 6] == [
        "    ↓ federated_select: each client sends its keys: {int32[2]}@CLIENTS",
        "SERVER ×1",
        "  looks up each key in table: float32[3]@SERVER",
        "    ↓ federated_select: different parts to each: {float32*}@CLIENTS",
        "CLIENTS ×2: 0, 1",
        "  the parts that it asked for: {float32*}@CLIENTS",
    ]
    assert picture.svg.count('class="edge"') == 2 * 3


def test_a_secure_sum_keeps_its_name_and_owns_up_to_being_simulated(call):
    text = placements(call("secure")).text
    assert "↓ simulated federated_secure_sum of votes: {int32}@CLIENTS → int32@SERVER" in text
    assert "in the clear" in text
    assert "federated_sum" not in text and "federated_value" not in text


def test_so_does_a_secure_select(call):
    text = placements(call("secure_select")).text
    assert "↓ simulated federated_secure_select: keys: {int32[2]}@CLIENTS" in text
    assert "↓ simulated federated_secure_select: parts: {float32*}@CLIENTS" in text
    assert "looks up each key in table" in text and "in the clear" in text
    assert "federated_select" not in text


def test_a_sum_of_placed_values_and_its_extremes(call):
    text = placements(call("extremes")).text
    assert text.index("federated_map(add)") < text.index("↓ federated_min of add")
    assert "↓ federated_max of add" in text
