"""The pictures of one call, by way of `Trace`."""

import fedlab as fl
from fedlab.records.log import RunLog


def tree(run):
    return fl.Trace(RunLog.of([run])).tree()


def placements(run):
    return fl.Trace(RunLog.of([run])).placements()


def calls(run, depth=0):
    return fl.Trace(RunLog.of([run])).calls(depth)
