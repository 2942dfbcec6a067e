"""Clients whose updates are unlike the others'."""

from collections.abc import Iterator

import numpy as np

from fedlab.records.diagnosis import commands
from fedlab.records.diagnosis.history import History, medians
from fedlab.records.diagnosis.problem import Problem


def find(history: History) -> Iterator[Problem]:
    ratios = history.norms / medians(history.norms, history.at, len(history.runs))[history.at]
    typical = medians(ratios, history.who, len(history.labels))
    for who in np.flatnonzero(typical > 5):
        entry, client = (history.who == who).argmax(), history.labels[who]
        evidence = f"Its update is {typical[who]:.3g} times as large as a typical client's."
        next_ = commands.look_into(history.runs[history.at[entry]], client)
        yield Problem("outlier", history.number(entry), (client,), evidence, next_)
