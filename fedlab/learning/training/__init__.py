"""Runs a process round after round: cohorts, tests, checkpoints and curves."""
