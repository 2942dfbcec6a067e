"""Clipping and noise, and the differential privacy that they give each client."""

import collections
import dataclasses
import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

import fedlab as fl
from fedlab.graphs import tf
from fedlab.language import extras
from fedlab.learning import arguments
from fedlab.learning.seeds import SEED


@dataclasses.dataclass(frozen=True)
class PrivateMean:
    """Clips each update to a length of `clip_norm`, and adds Gaussian noise to their sum.

    The noise has a standard deviation of `noise_multiplier * clip_norm`. Clients count equally, and
    send nothing else: no metrics and no example counts. `Training.epsilon` gives the guarantee.
    """

    clip_norm: float
    noise_multiplier: float

    def __post_init__(self) -> None:
        arguments.check_positive("clip_norm", self.clip_norm)
        arguments.check_positive("noise_multiplier", self.noise_multiplier, or_zero=True)

    def __call__(self, updates: Any, examples: Any, client_seeds: Any, server_seed: Any) -> Any:
        update_type, clip_norm = updates.type_signature.member, float(self.clip_norm)
        deviation = float(self.noise_multiplier) * clip_norm

        @fl.tf_computation(update_type)
        def clip(update: list[Any]) -> list[Any]:
            clipped, norm = tf.clip_by_global_norm(update, clip_norm)
            # A NaN would show through any noise.
            return [tf.where(tf.math.is_finite(norm), u, tf.zeros_like(u)) for u in clipped]

        @fl.tf_computation(update_type, tf.int32, SEED)
        def add_noise(total: list[Any], clients: Any, seed: Any) -> list[Any]:
            tf.Assert(clients > 0, ["There are no clients to take the mean of."])
            means = []
            for part, key in zip(total, tf.unstack(tf.random.split(seed, len(total))), strict=True):
                noise = tf.random.stateless_normal(part.shape, key, 0, deviation, part.dtype)
                means.append((part + noise) / tf.cast(clients, part.dtype))
            return means

        total = fl.federated_sum(fl.federated_map(clip, updates))
        clients = fl.federated_sum(fl.federated_value(np.int32(1), fl.CLIENTS))
        return fl.federated_map(add_noise, (total, clients, server_seed))


def epsilon(
    aggregator: PrivateMean,
    delta: float,
    cohorts: Sequence[Sequence[Hashable]],
    sampled_from: int | None,
) -> float:
    """`sampled_from` is the number of all clients, or None if the cohorts were not drawn at random.

    A round takes a fixed number of clients, not each with some chance, so the bound is the one for
    sampling without replacement, where a neighbouring dataset has one client's data replaced.
    """
    if not 0 < delta < 1:
        raise ValueError(f"delta lies between 0 and 1, such as 1e-5, not {delta!r}.")
    if not aggregator.noise_multiplier:
        return math.inf
    dp = extras.require("dp_accounting", "epsilon")
    # Replacing a client moves the sum by up to twice the clip norm.
    event = dp.GaussianDpEvent(aggregator.noise_multiplier / 2)
    relation = dp.NeighboringRelation.REPLACE_ONE

    def spent(each_round: Any, rounds: int) -> float:
        accountant = dp.rdp.RdpAccountant(neighboring_relation=relation)
        return float(accountant.compose(each_round, rounds).get_epsilon(delta))

    if sampled_from is None:  # Nobody can hide, and whoever took part most often sets the bound.
        turns = collections.Counter(label for cohort in cohorts for label in cohort)
        return spent(event, max(turns.values()))
    sampled = dp.SampledWithoutReplacementDpEvent(sampled_from, len(cohorts[0]), event)
    # Both bounds hold, and the first is loose when most clients are sampled.
    return min(spent(sampled, len(cohorts)), spent(event, len(cohorts)))
