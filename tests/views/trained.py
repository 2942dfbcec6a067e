"""Trainings whose summaries are made by hand, as any framework may report them."""

import itertools
import time

import numpy as np

from fedlab.records.log import RunLog
from fedlab.records.model import Run
from fedlab.records.summaries.training import Layer, RoundSummary

LAYERS = [Layer(f"block_{at}/kernel", 10 * at + 10) for at in range(14)]
_clock = itertools.count(time.time())


def a_round(number, clients, **changes):
    """The client at `at` has the loss `10 - at` / `number`, and norms that grow with `at`."""
    places = np.arange(len(clients))
    norms = np.outer(1 + places / 100, np.arange(1, len(LAYERS) + 1))
    losses = (10.0 - places % 10) / number
    summary = {
        "answered": np.ones(len(clients), bool),
        "examples": np.full(len(clients), 123456.0),
        "metrics": {"loss": losses},
        "pooled": {"loss": 5 / number},
        "layers": LAYERS,
        "norms": norms,
    }
    summary = RoundSummary(**summary | changes)
    return Run("learn", "", 1, clients=clients, training_round=number, summary=summary, **_times())


def a_test(number, loss):
    summary = RoundSummary(np.ones(0, bool), np.ones(0), {}, {"loss": loss})
    return Run("evaluate", "", 2, after_round=number, summary=summary, **_times())


def log_of(*runs):
    log = RunLog()
    for run in runs:
        log.add(run)
    return log


def _times():
    return dict.fromkeys(["start", "end"], next(_clock))
