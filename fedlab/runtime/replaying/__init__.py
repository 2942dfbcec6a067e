"""Runs recorded steps and rounds again, for the questions that a trace is asked."""
