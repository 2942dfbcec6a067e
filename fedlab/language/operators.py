"""The table of federated operators: what each is called, and what it does."""

import dataclasses
from typing import Literal

Kind = Literal["place", "eval", "broadcast", "map", "zip", "aggregate"]


@dataclasses.dataclass(frozen=True)
class Operator:
    """`uri` names it in the IR and on the wire; `name` is the function that users call."""

    uri: str
    name: str
    kind: Kind


OPERATORS: dict[str, Operator] = {}


def _define(uri: str, kind: Kind, name: str | None = None) -> Operator:
    OPERATORS[uri] = Operator(uri, name or uri, kind)
    return OPERATORS[uri]


VALUE_AT_CLIENTS = _define("federated_value_at_clients", "place", "federated_value")
VALUE_AT_SERVER = _define("federated_value_at_server", "place", "federated_value")
EVAL_AT_CLIENTS = _define("federated_eval_at_clients", "eval", "federated_eval")
EVAL_AT_SERVER = _define("federated_eval_at_server", "eval", "federated_eval")
BROADCAST = _define("federated_broadcast", "broadcast")
MAP = _define("federated_map", "map")
MAP_ALL_EQUAL = _define("federated_map_all_equal", "map", "federated_map")
APPLY = _define("federated_apply", "map", "federated_map")
ZIP_AT_CLIENTS = _define("federated_zip_at_clients", "zip", "federated_zip")
ZIP_AT_SERVER = _define("federated_zip_at_server", "zip", "federated_zip")
SUM = _define("federated_sum", "aggregate")
MEAN = _define("federated_mean", "aggregate")
WEIGHTED_MEAN = _define("federated_weighted_mean", "aggregate", "federated_mean")
AGGREGATE = _define("federated_aggregate", "aggregate")


def lookup(uri: str) -> Operator:
    if uri not in OPERATORS:
        raise ValueError(f"There is no operator {uri!r}. The operators are {', '.join(OPERATORS)}.")
    return OPERATORS[uri]
