"""The types of public arguments. Only type checkers import this, as it imports every framework."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import keras
import tensorflow as tf
import torch
from torch.utils.data import DataLoader

from fedlab.executors.data_descriptors import DataDescriptor
from fedlab.language.aliases import Label

Data: TypeAlias = Mapping[Label, tf.data.Dataset | DataLoader[object]] | DataDescriptor
Model: TypeAlias = keras.Layer | torch.nn.Module | Callable[[], keras.Layer | torch.nn.Module]
Optimizer: TypeAlias = keras.Optimizer | Callable[[list[torch.Tensor]], torch.optim.Optimizer] | str
