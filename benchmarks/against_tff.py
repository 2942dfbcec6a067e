"""Times `workloads.py` on fedlab with tracing on, and on real TFF, in turn.

    python benchmarks/against_tff.py --tff87 "COMMAND" --tff33 "COMMAND"

Each COMMAND starts a Python that has that release. TFF 0.87 listens on every interface, so give it
a network namespace of its own. With 0.33, `fedavg_100` runs on two workers of each runtime.
"""

import argparse
import json
import shlex
import statistics
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).parent


def seconds(python: list[str], script: str, *arguments: str) -> dict[str, float]:
    command = [*python, str(HERE / script), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{shlex.join(command)} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def compare(peer: str, script: str, ours: str, repeats: int) -> None:
    runs = [
        (
            seconds([sys.executable], script, ours),
            seconds(shlex.split(peer), script, "tensorflow_federated"),
        )
        for _ in range(repeats)
    ]
    for name in (name for name in runs[0][0] if name != "peak_rss_mb"):
        mine, theirs = (statistics.median(run[side][name] for run in runs) for side in (0, 1))
        ratios = sorted(run[1][name] / run[0][name] for run in runs)
        print(
            f"| `{name}` | {mine * 1000:,.3g} | {theirs * 1000:,.4g} | {theirs / mine:.1f} "
            f"| {ratios[0]:.1f} to {ratios[-1]:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--tff87", metavar="COMMAND")
    parser.add_argument("--tff33", metavar="COMMAND")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    print("| workload | fedlab (ms) | TFF (ms) | times faster | range |\n|---|---|---|---|---|")
    if options.tff87:
        compare(options.tff87, "workloads.py", "fedlab+trace", options.repeats)
    if options.tff33:
        compare(options.tff33, "on_workers.py", "fedlab", options.repeats)
