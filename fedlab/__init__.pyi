# The public names. `__init__.py` reads this list, and imports each name when it is first used.

from fedlab import backends as backends
from fedlab import conformance as conformance
from fedlab import contexts as contexts
from fedlab import course as course
from fedlab import datasets as datasets
from fedlab import flower as flower
from fedlab import framework as framework
from fedlab import jax as jax
from fedlab import learning as learning
from fedlab import proto as proto
from fedlab import structure as structure
from fedlab import templates as templates
from fedlab import tensorflow as tensorflow
from fedlab import test as test
from fedlab import types as types
from fedlab.builder import TraceBuilder as TraceBuilder
from fedlab.frontend.computation import Computation as Computation
from fedlab.frontend.decorators import check_returns_type as check_returns_type
from fedlab.frontend.decorators import federated_computation as federated_computation
from fedlab.frontend.decorators import tf_computation as tf_computation
from fedlab.frontend.federated import data as data
from fedlab.frontend.federated import federated_aggregate as federated_aggregate
from fedlab.frontend.federated import federated_broadcast as federated_broadcast
from fedlab.frontend.federated import federated_eval as federated_eval
from fedlab.frontend.federated import federated_map as federated_map
from fedlab.frontend.federated import federated_max as federated_max
from fedlab.frontend.federated import federated_mean as federated_mean
from fedlab.frontend.federated import federated_min as federated_min
from fedlab.frontend.federated import federated_select as federated_select
from fedlab.frontend.federated import federated_sum as federated_sum
from fedlab.frontend.federated import federated_value as federated_value
from fedlab.frontend.federated import federated_zip as federated_zip
from fedlab.frontend.federated import to_value as to_value
from fedlab.frontend.jax import jax_computation as jax_computation
from fedlab.frontend.python import python_computation as python_computation
from fedlab.frontend.secure import federated_secure_modular_sum as federated_secure_modular_sum
from fedlab.frontend.secure import federated_secure_select as federated_secure_select
from fedlab.frontend.secure import federated_secure_sum as federated_secure_sum
from fedlab.frontend.secure import federated_secure_sum_bitwidth as federated_secure_sum_bitwidth
from fedlab.frontend.sequences import sequence_map as sequence_map
from fedlab.frontend.sequences import sequence_reduce as sequence_reduce
from fedlab.frontend.sequences import sequence_sum as sequence_sum
from fedlab.frontend.symbols import Value as Value
from fedlab.language.errors import CardinalityError as CardinalityError
from fedlab.language.errors import ClientError as ClientError
from fedlab.language.errors import ComputationError as ComputationError
from fedlab.language.errors import MissingValueError as MissingValueError
from fedlab.language.errors import NonFiniteError as NonFiniteError
from fedlab.language.errors import WorkerError as WorkerError
from fedlab.language.faults import faults as faults
from fedlab.language.placements import CLIENTS as CLIENTS
from fedlab.language.placements import SERVER as SERVER
from fedlab.language.type_system.type_tools import (
    structure_from_tensor_type_tree as structure_from_tensor_type_tree,
)
from fedlab.language.types import FederatedType as FederatedType
from fedlab.language.types import FunctionType as FunctionType
from fedlab.language.types import SequenceType as SequenceType
from fedlab.language.types import StructType as StructType
from fedlab.language.types import StructWithPythonType as StructWithPythonType
from fedlab.language.types import TensorType as TensorType
from fedlab.language.types import Type as Type
from fedlab.language.types import to_type as to_type
from fedlab.language.types import type_at_clients as type_at_clients
from fedlab.language.types import type_at_server as type_at_server
from fedlab.traces import history as history
from fedlab.traces import last_trace as last_trace
from fedlab.traces import load_trace as load_trace
from fedlab.traces import trace as trace
from fedlab.views.trace import Trace as Trace

__version__: str
