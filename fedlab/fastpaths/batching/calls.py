"""What a leaf does with a batch: one call if it can, and else one for each client."""

from collections.abc import Mapping
from typing import Any

from fedlab.fastpaths.batching import graphs
from fedlab.fastpaths.batching.mapper import Fold
from fedlab.graphs.data import values
from fedlab.graphs.running import loader
from fedlab.kernel import local_function, partial_results
from fedlab.kernel.call_state import Site
from fedlab.kernel.leaf import LeafValue
from fedlab.language import ir, structure
from fedlab.language.errors import ClientError, ClientFailure, ComputationError
from fedlab.language.source import SourceLine
from fedlab.records.captured.series import FAILED
from fedlab.tracing import print_capture


def call(node: ir.LocalFunction, argument: Any, site: Site, known: Mapping[int, Any] = {}) -> Any:
    """`known` has the results of some clients already, by their index in the batch."""
    size, result_type = len(site.serves), node.type_signature.result
    graph, batch_error = node if isinstance(node, ir.CompiledComputation) else None, None
    try:
        if (
            graph
            and not known
            and (columns := graphs.map_at_once(graph, values.components(argument), size))
        ):
            return structure.pack_sequence_as(result_type, columns)
    except ComputationError as error:
        batch_error = error  # It doesn't say who failed: one call for each client does.

    results, errors = [], {}
    for position, member in zip(site.serves, values.from_batch(argument, size), strict=True):
        if (index := position - site.serves.start) in known:
            results.append(known[index])
            continue
        try:
            with print_capture.printing_as(position):
                results.append(local_function.call(node, member))
        except ComputationError as error:
            errors[position] = error.reason, error.source
            results.append(structure.map_structure(lambda _: FAILED, result_type))
    batch = values.to_batch(results, result_type)
    if errors:
        raise partial_results.attach(_client_error(errors, site), LeafValue(batch, result_type))
    if batch_error and graph and loader.load(graph.graph).is_random:
        unknown = "(on one of these clients, by a random draw that a second run did not repeat)"
        blame = f"{batch_error.reason} {unknown}", batch_error.source
        raise _client_error(dict.fromkeys(site.serves, blame), site)
    return batch


def _client_error(errors: Mapping[int, tuple[str, SourceLine | None]], site: Site) -> ClientError:
    return ClientError(ClientFailure(at, site.label(at), *why) for at, why in errors.items())


def fold(function: Fold, argument: Any) -> Any:
    (total, batch), node = argument, function.function
    if function.in_numpy:
        return function.in_numpy(total, batch, function.size)
    assert isinstance(node, ir.CompiledComputation)
    components = graphs.fold_at_once(node, values.components(argument), function.size)
    if components is not None:
        return structure.pack_sequence_as(node.type_signature.result, components)
    for member in values.from_batch(batch, function.size):
        total = loader.call(node, structure.unnamed(total, member))
    return total
