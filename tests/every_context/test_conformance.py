import pytest

import fedlab as fl
from fedlab.conformance.cases import CASES
from tests.conftest import CONTEXTS
from tests.remote.hosts import Wrapper, hosted, over
from tests.support.conformance import named, run_case
from tests.workers.support import installed

COMPILED = {"datasets", "endless", "strings", "tables", "variables"}
UNSUPPORTED = {"xla": COMPILED, "iree": COMPILED | {"random", "asserts"}}
# IREE shares all but its compiler with XLA, and takes 0.4 s for each graph. These cases are about
# the language and the operators. The other cases, and tests/backends, are about the compiler.
SAME_AS_ON_XLA = named(
    "a_function_is_an_argument",
    "a_mean_of_vectors_of_unknown_size",
    "a_sequence_operator_closes_over_the_clients_value",
    "aggregation_by_federated_lambdas",
    "aggregation_goes_in_client_order",
    "aggregations_of_structs_of_vectors",
    "an_iterative_process_carries_its_state",
    "fields_are_matched_by_name_between_steps",
    "functions_with_one_name_and_different_bodies_stay_apart",
    "nested_computations_close_over_outer_values",
    "results_come_back_in_the_users_containers",
    "sequence_operators_unplaced_and_placed",
    "value_eval_broadcast_and_map_at_both_placements",
)
# These are about what happens inside a graph. To an aggregator, one graph is like another.
INSIDE_A_GRAPH = named(
    "a_keras_model_and_optimizer_made_inside",
    "a_mutable_table_is_fresh_for_each_client_and_call",
    "autograph_constants_and_other_computations",
    "gradients_pass_through_another_computation",
    "keras_noise_differs_by_client_unless_it_is_seeded",
    "static_tables_from_inside_and_outside",
    "variables_are_fresh_for_each_client_and_call",
)


@pytest.mark.parametrize(
    ("name", "case"),
    [
        pytest.param(name, case, id=f"{name}-{case.name}")
        for name in CONTEXTS
        for case in CASES
        if name != "iree" or case not in SAME_AS_ON_XLA
    ],
)
def test_case(name, case, shared_contexts):
    with installed(shared_contexts(name)):
        run_case(case, UNSUPPORTED.get(name, ()))


def test_through_an_aggregator_with_whole_messages_above_it_and_streams_below():
    """Whole messages are what Ray's stub and a user's own send."""
    with hosted() as worker:
        stubs = [worker.stub("STREAMING", f"worker {index}") for index in range(2)]
        below = fl.framework.remote_executor_factory_from_stubs(stubs)
        with hosted(below) as upper, over(Wrapper(upper.stub(name="aggregator 0"))):
            for case in CASES:
                if case not in INSIDE_A_GRAPH:
                    run_case(case)
