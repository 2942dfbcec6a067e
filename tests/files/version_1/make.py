"""Made story.fedtrace. That file stands for those that users keep, so never make it again."""

import os
import runpy
from pathlib import Path

import fedlab as fl

if __name__ == "__main__":
    os.chdir(Path(__file__).parent)  # So that the file cites story.py by no machine's path.
    if os.path.exists("story.fedtrace"):
        raise SystemExit(__doc__)
    with fl.contexts.localhost(workers=2):
        runpy.run_path("story.py")["record"]().save("story.fedtrace")
