"""What a trace is: plain records of calls, steps, executors and events.

Start at `model`. `values` and `series` hold what the steps took and gave, and `log` holds the
calls within a memory limit. `queries/` answers questions about them, and `tracefile/` saves
and loads them.
"""
