"""Federated learning for Keras and PyTorch, in the public language so that traces show it."""

from fedlab.learning.aggregators.means import Median, SimulatedSecureMean, WeightedMean
from fedlab.learning.aggregators.privacy import PrivateMean
from fedlab.learning.aggregators.quantization import QuantizedMean
from fedlab.learning.algorithms.algorithm import Algorithm
from fedlab.learning.algorithms.relatives import fed_avg, fed_eval, fed_prox, fed_sgd
from fedlab.learning.learner import ServerState
from fedlab.learning.training.loop import Training, train

__all__ = [
    "Algorithm",
    "Median",
    "PrivateMean",
    "QuantizedMean",
    "ServerState",
    "SimulatedSecureMean",
    "Training",
    "WeightedMean",
    "fed_avg",
    "fed_eval",
    "fed_prox",
    "fed_sgd",
    "train",
]
