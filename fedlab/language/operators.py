"""The table of federated operators: what each is called, and what it does."""

import dataclasses
from typing import Literal, NoReturn

Kind = Literal["place", "eval", "broadcast", "map", "zip", "aggregate", "local"]


@dataclasses.dataclass(frozen=True, eq=False)
class Operator:
    """`uri` names it in the IR and on the wire; `name` is the function that users call."""

    uri: str
    name: str
    kind: Kind

    def __reduce__(self) -> tuple[object, ...]:
        """There is one of each, also after a program is copied."""
        return _named, (self.uri,)


OPERATORS: dict[str, Operator] = {}


def _named(uri: str) -> Operator:
    return OPERATORS[uri]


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
MIN = _define("federated_min", "aggregate")
MAX = _define("federated_max", "aggregate")
SELECT = _define("federated_select", "broadcast")

SECURE_SUM = _define("federated_secure_sum", "aggregate")
SECURE_SUM_BITWIDTH = _define("federated_secure_sum_bitwidth", "aggregate")
SECURE_MODULAR_SUM = _define("federated_secure_modular_sum", "aggregate")
SECURE_SELECT = _define("federated_secure_select", "broadcast")
SECURE = frozenset({SECURE_SUM, SECURE_SUM_BITWIDTH, SECURE_MODULAR_SUM, SECURE_SELECT})

SEQUENCE_MAP = _define("sequence_map", "local")
SEQUENCE_REDUCE = _define("sequence_reduce", "local")
SEQUENCE_SUM = _define("sequence_sum", "local")


def refuse_secure(operator: Operator) -> NoReturn:
    raise NotImplementedError(
        f"{operator.name} needs a cryptographic protocol, which fedlab does not have. To simulate "
        "it with plain arithmetic, use fl.backends.test.create_test_execution_context(), or "
        "%fedlab test."
    )


def lookup(uri: str) -> Operator:
    if uri not in OPERATORS:
        raise ValueError(f"There is no operator {uri!r}. The operators are {', '.join(OPERATORS)}.")
    return OPERATORS[uri]
