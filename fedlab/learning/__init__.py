"""Federated learning for Keras and PyTorch, in the public language so that traces show it."""

from fedlab.learning.aggregators.base import Aggregator, chain
from fedlab.learning.aggregators.encoders import Clip, Quantize, TopK
from fedlab.learning.aggregators.means import Median, SimulatedSecureMean, WeightedMean
from fedlab.learning.aggregators.privacy import PrivateMean
from fedlab.learning.aggregators.quantization import QuantizedMean
from fedlab.learning.aggregators.robust import Krum, TrimmedMean
from fedlab.learning.algorithms.algorithm import Algorithm
from fedlab.learning.algorithms.relatives import fed_avg, fed_eval, fed_prox, fed_sgd
from fedlab.learning.algorithms.scaffold import scaffold
from fedlab.learning.learner import ServerState
from fedlab.learning.parts.local_model import LocalModel
from fedlab.learning.training.comparison import Comparison, compare
from fedlab.learning.training.loop import Training, train

__all__ = [
    "Aggregator",
    "Algorithm",
    "Clip",
    "Comparison",
    "Krum",
    "LocalModel",
    "Median",
    "PrivateMean",
    "Quantize",
    "QuantizedMean",
    "ServerState",
    "SimulatedSecureMean",
    "TopK",
    "Training",
    "TrimmedMean",
    "WeightedMean",
    "chain",
    "compare",
    "fed_avg",
    "fed_eval",
    "fed_prox",
    "fed_sgd",
    "scaffold",
    "train",
]
