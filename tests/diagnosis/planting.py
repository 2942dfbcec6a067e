"""FedAvg on real digits in NumPy, reported to a `TraceBuilder`, with a place for each fault."""

import functools

import numpy as np
from sklearn.datasets import load_digits

import fedlab as fl

PARTITIONS = {
    "iid": fl.datasets.iid(),
    "dirichlet": fl.datasets.dirichlet(0.5),
    "shards": fl.datasets.shards(2),
}
digits = functools.cache(lambda: load_digits(return_X_y=True))


def clients(partition="iid", count=10, seed=0):
    x, y = digits()
    owners = PARTITIONS[partition](y, count, np.random.default_rng(seed))
    return {at: (x[owners == at] / 16, y[owners == at]) for at in range(count)}


def _train(weights, x, y, rate, rng):
    """One epoch of softmax regression. Returns the update and the mean loss."""
    kernel, bias, loss = weights["kernel"].copy(), weights["bias"].copy(), 0.0
    order = rng.permutation(len(y))
    for start in range(0, len(y), 16):
        rows = order[start : start + 16]
        logits = x[rows] @ kernel + bias
        logits -= logits.max(1, keepdims=True)
        logs = logits - np.log(np.exp(logits).sum(1, keepdims=True))
        loss -= logs[np.arange(len(rows)), y[rows]].sum() / len(y)
        errors = (np.exp(logs) - np.eye(10)[y[rows]]) / len(rows)
        kernel -= rate * x[rows].T @ errors
        bias -= rate * errors.sum(0)
    return {"kernel": kernel - weights["kernel"], "bias": bias - weights["bias"]}, loss


def train(
    data,
    rounds=10,
    *,
    cohort=None,
    rate=lambda round: 0.2,
    factor=lambda client, round, layer: 1.0,
    server_rate=1.0,
    fails=lambda client, round: False,
    never=(),
    reported=("update", "examples", "metrics"),
    path=None,
):
    rng, drawn = np.random.default_rng(0), [client for client in data if client not in never]
    weights = {"kernel": rng.normal(0, 0.1, (64, 10)), "bias": np.zeros(10)}
    with fl.TraceBuilder(path) as builder, np.errstate(all="ignore"):
        for round in range(1, rounds + 1):
            builder.begin_round(weights, population=data)
            updates, sizes = [], []
            for client in sorted(rng.permutation(drawn)[:cohort].tolist()):
                if fails(client, round):
                    builder.add_failure(client, "The <b>battery</b> is empty.")
                    continue
                update, loss = _train(weights, *data[client], rate(round), rng)
                updates.append({k: v * factor(client, round, k) for k, v in update.items()})
                sizes.append(len(data[client][1]))
                sent = {"update": updates[-1], "examples": sizes[-1], "metrics": {"loss": loss}}
                builder.add_client(client, **{name: sent[name] for name in reported})
            for name in weights:
                weights[name] += server_rate * np.average([one[name] for one in updates], 0, sizes)
            builder.end(weights)
    return builder.trace


def diagnosed(trace):
    """Its findings, after running what each says to type next."""
    findings = trace.diagnose()
    for finding in findings:
        answer = eval(finding.next, {"trace": trace})
        assert answer is not None and getattr(answer, "size", 1), finding.next
        assert " nan" not in finding.evidence and finding.evidence.endswith(".")
    return findings


def gist(trace):
    return [(finding.kind, finding.round, finding.clients) for finding in diagnosed(trace)]
