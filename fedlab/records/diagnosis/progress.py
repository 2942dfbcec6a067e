"""A training that goes backwards, or nowhere."""

from collections.abc import Iterator

import numpy as np

from fedlab.language.errors import count_of
from fedlab.records.captured.measures import Array
from fedlab.records.diagnosis import commands
from fedlab.records.diagnosis.history import History, median, medians
from fedlab.records.diagnosis.problem import Problem, figure

_FLAT = 2e-4  # The share by which the loss of a stalled training changes in a round, at most.
_LEAP = 4  # A first round that makes the weights this many times as large may have broken them.
_SOLVED = 1e-3  # Below this share of the first loss, there may be nothing left to learn.


def divergence(history: History) -> Problem | None:
    """`history` ends before the first NaN or Inf."""
    return _rising_loss(history) or _first_leap(history)


def while_sound(history: History, divergence: Problem | None) -> History:
    """The rounds until the updates stop, or diverge. That round counts, unless most leapt in it."""
    if divergence is None or divergence.round is None:
        stop = _zero_from(history, history.norms) if history.trainable.any() else None
        return history.before(history.number(stop)) if stop else history
    part = history.before(divergence.round + 1)
    norms = medians(part.norms, part.at, len(part.runs))
    if len(norms) > 1:
        has_leapt = norms[-1] > 3 * norms[-2]
    else:  # The first round has only the model to compare with.
        has_leapt = norms[0] > _LEAP * np.linalg.norm(_model_norms(part)[0, part.trainable])
    return history.before(divergence.round) if has_leapt else part


def _curve(history: History) -> tuple[list[int], Array, Array, str]:
    """The rounds that have a loss, its logarithm, and how far the cohort's luck may move that."""
    count = len(history.runs)
    logs = np.log(history.loss + 1e-30)
    levels = medians(logs, history.at, count)
    if np.isnan(levels).all():
        numbers = {run.training_round: run.round for run in history.runs}
        tested = {
            numbers[test.after_round]: loss
            for test in history.tests
            if test.summary and test.after_round in numbers
            if (loss := test.summary.pooled.get("loss", 0.0)) > 0
        }
        return list(tested), np.log(list(tested.values())), np.zeros(len(tested)), "test loss"
    sizes = np.bincount(history.at, minlength=count)
    among_others = sizes[history.at] > 1
    gaps = np.abs(logs - levels[history.at])[among_others].clip(max=1.5)
    spread = 1.5 * gaps.mean() if len(gaps) else 1.0
    luck = spread * np.sqrt((1 - sizes / len(history.labels)) / sizes)
    known = np.flatnonzero(~np.isnan(levels))
    rounds = [history.runs[at].round for at in known]
    return rounds, levels[known], luck[known], "median client's loss"


def _rising_loss(history: History) -> Problem | None:
    rounds, logs, luck, name = _curve(history)
    if len(rounds) < 2:
        return None
    low, high = logs - 2 * luck, logs + 2 * luck
    best = np.minimum.accumulate(high)
    above_start = low > high[0] + np.log(1.5)
    # A loss near zero can grow many times over, and still be near zero.
    lost_ground = (low > best + np.log(3)) & (low > logs[0] + np.log(0.25))
    is_bad = above_start | lost_ground
    exploded = low > high[0] + np.log(10)
    if exploded.any():
        reached = int(exploded.argmax())
    elif is_bad[-2:].all() and not _is_slowing(history):
        reached = int(np.flatnonzero(~is_bad)[-1]) + 1
    else:
        return None
    start = reached
    # Back along the rise, as long as its steps are more than noise.
    least_step = (logs[reached] - logs[:reached].min()) / 50
    while start > 1 and logs[start - 1] - logs[start - 2] > least_step + luck[start - 1]:
        start -= 1
    peak = start + int(logs[start:].argmax())
    evidence = (
        f"The {name} rose from {figure(np.exp(logs[start - 1]))} in round {rounds[start - 1]:,} to "
        f"{figure(np.exp(logs[peak]))} in round {rounds[peak]:,}."
    )
    column = "test_loss" if name == "test loss" else "loss"
    return Problem("divergence", rounds[start], (), evidence, commands.by_round(column))


def _is_slowing(history: History) -> bool:
    """With smaller steps a client adapts less to its own data, so its loss can rise harmlessly."""
    norms = history.typical(history.norms)
    return len(norms) > 0 and bool(norms[-1] < 0.2 * norms[0])


def _first_leap(history: History) -> Problem | None:
    """A network can blow up within its first round, so that no loss is seen to rise."""
    sizes = _model_norms(history)[:, history.trainable]
    if len(sizes) < 3 or np.count_nonzero(sizes[0]) < 2 or sizes.shape[1] < 3:
        return None
    growth = np.linalg.norm(sizes[1]) / np.linalg.norm(sizes[0])
    losses = medians(history.loss, history.at, len(sizes))
    if not (growth > _LEAP and losses[-1] > 0.7 * losses[len(losses) // 2]):
        return None
    evidence = (
        f"The first round made the weights {figure(float(growth))} times as large, and the loss "
        f"has stopped at {figure(losses[-1])}."
    )
    return Problem("divergence", history.runs[0].round, (), evidence, commands.by_round("loss"))


def _model_norms(history: History) -> Array:
    """A row for each round, of NaN where they were not recorded."""
    norms = np.full((len(history.runs), len(history.layers)), np.nan)
    for row, summary in zip(norms, history.summaries, strict=True):
        if summary.model_norms is not None and summary.model_norms.shape == row.shape:
            row[:] = summary.model_norms
    return norms


def stalls(history: History) -> Iterator[Problem]:
    if not (len(history.at) and history.trainable.any()):
        return
    if whole := _zero_updates(history) or _still_server(history) or _flat_loss(history):
        yield whole
    elif not _is_solved(history):
        yield from _dead_layers(history)
        yield from _idle_clients(history)


def _is_solved(history: History) -> bool:
    first, last = (history.loss[history.at == at] for at in history.at[[0, -1]])
    return bool(0 <= median(last) <= _SOLVED * median(first))


def _zero_from(history: History, norms: Array) -> int | None:
    """The first entry of the rounds at the end in which all these norms are zero."""
    moved = np.flatnonzero(norms != 0)
    start = history.rounds[history.at[moved[-1]]].stop if len(moved) else 0
    # One round of a small cohort may have nothing to learn by chance.
    return start if start == 0 or len(set(history.at[start:])) > 1 else None


def _zero_updates(history: History) -> Problem | None:
    start = _zero_from(history, history.norms)
    if start is None or _is_solved(history):
        return None
    evidence = (
        "From this round on, every client's update is exactly zero. Check that the learning "
        "rate is not 0, and that gradients reach the weights."
    )
    next_ = commands.look_into(history.runs[history.at[start]], history.labels[history.who[start]])
    return Problem("stalled", history.number(start), (), evidence, next_)


def _agreement(history: History, entries: slice) -> float:
    """The length of the mean update over the mean length. It is small once a run has converged."""
    lengths = history.norms[entries] * np.nan_to_num(history.examples[entries], nan=1.0)
    return float(np.linalg.norm(lengths @ history.sketches[entries]) / lengths.sum())


def _still_server(history: History) -> Problem | None:
    norms = _model_norms(history)[:, history.trainable]
    changed = np.flatnonzero((norms[1:] != norms[:-1]).any(1))
    start = changed[-1] + 1 if len(changed) else 0
    if len(norms) - start < 3 or _is_solved(history):
        return None
    entries = history.rounds[start]
    # Steps below the weights' precision are lost too. That is convergence, unless it began so.
    is_lost = start > 0 and median(history.norms[entries]) < 1e-3 * np.linalg.norm(norms[start])
    if is_lost or not _agreement(history, entries) > 0.05:
        return None
    evidence = (
        f"The clients send updates, but the server's weights are the same in the last "
        f"{len(norms) - start:,} rounds. Check the learning rates and the aggregator."
    )
    return Problem("stalled", history.runs[start].round, (), evidence, commands.by_round("loss"))


def _flat_loss(history: History) -> Problem | None:
    """Each client is compared with itself, so that the cohorts' luck does not count."""
    firsts = history.firsts
    lasts = len(history.who) - 1 - np.unique(history.who[::-1], return_index=True)[1]
    spans = history.at[lasts] - history.at[firsts]
    changes = np.abs(history.loss[lasts] / history.loss[firsts] - 1)[spans > 1]
    rate = median(changes / spans[spans > 1])
    if not (rate < _FLAT and _agreement(history, history.rounds[history.at[-1]]) > 0.2):
        return None
    evidence = (
        f"In {len(history.runs):,} rounds a typical client's loss changed by only "
        f"{100 * median(changes):.2g}%, though the updates agree on a direction. Try a higher "
        "learning rate."
    )
    return Problem("stalled", history.runs[0].round, (), evidence, commands.by_round("loss"))


def _dead_layers(history: History) -> Iterator[Problem]:
    layers, starts = history.layers, {}
    for column in np.flatnonzero(history.trainable).tolist():
        if (start := _zero_from(history, history.layer_norms[:, column])) is not None:
            starts[column] = start
    # The bias before a normalization has no gradient, while its kernel learns.
    dead = [
        column
        for column in starts
        if column == 0 or column - 1 in starts or layers[column - 1].size <= layers[column].size
    ]
    if dead:
        start, names = min(starts[column] for column in dead), [layers[at].name for at in dead]
        causes = "every ReLU has died" if start else "it is cut off from the loss, or starts at 0"
        evidence = (
            f"No client changes {_some(names)} from this round on, while other layers change. "
            f"A layer gets no gradient if {causes}."
        )
        run, client = history.runs[history.at[start]], history.labels[history.who[start]]
        next_ = commands.look_into(run, client)
        yield Problem("stalled", run.round, (), evidence, next_, tuple(names))


def _idle_clients(history: History) -> Iterator[Problem]:
    """A client that has nothing to learn also sends zeros, but its loss is low."""
    count = len(history.labels)
    has_work = ~(history.loss < 0.1 * history.typical(history.loss))
    idle = np.bincount(history.who, (history.norms == 0) & has_work, count)
    who = np.flatnonzero((idle > 0) & (idle == np.bincount(history.who, minlength=count)))
    if len(who):
        entry = np.isin(history.who, who).argmax()
        clients = tuple(history.labels[at] for at in who)
        whose = "Its update is" if len(who) == 1 else f"The updates of {len(who):,} clients are"
        evidence = f"{whose} exactly zero in every round, while the other clients train."
        next_ = commands.look_into(
            history.runs[history.at[entry]], history.labels[history.who[entry]]
        )
        yield Problem("stalled", history.number(entry), clients, evidence, next_)


def frozen(history: History) -> Iterator[Problem]:
    if names := tuple(history.summaries[-1].frozen if history.summaries else ()):
        evidence = (
            f"The model has {count_of(len(names), 'frozen weight')}, which no round trains: "
            f"{_some(list(names))}. If you meant that, nothing is wrong."
        )
        next_ = commands.by_round("loss")
        yield Problem("stalled", history.runs[0].round, (), evidence, next_, names)


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + f" and {len(names) - 3:,} more" * (len(names) > 3)
