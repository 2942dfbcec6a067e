"""What a trace is: plain records of calls, steps, executors and events.

Start at `model`. `captured/` holds what the steps took and gave, and `summaries/` what a round of
training did. `log` and `store/` keep the calls in memory and on disk. `queries/` and `diagnosis/`
answer questions about them, `tracefile/` saves and loads them, and `reported/` makes them for
training that ran outside fedlab.
"""
