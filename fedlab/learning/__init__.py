"""Federated learning for Keras 3 models, written in the public language so that traces show it."""

from fedlab.learning.aggregators import Median, SimulatedSecureMean, WeightedMean
from fedlab.learning.algorithms import Algorithm, fed_avg, fed_prox, fed_sgd
from fedlab.learning.evaluation import fed_eval
from fedlab.learning.loop import Training, train
from fedlab.learning.privacy import PrivateMean
from fedlab.learning.quantization import QuantizedMean
from fedlab.learning.server import ServerState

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
