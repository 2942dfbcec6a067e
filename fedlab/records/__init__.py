"""What a trace is: plain records of calls, steps, executors and events."""
