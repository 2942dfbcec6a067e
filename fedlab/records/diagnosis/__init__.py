"""Finds what went wrong in a run, from the summaries of its rounds. It runs nothing again.

`history` lays the summaries out as arrays, each other module looks for one family of problems in
them, and `ranking` puts causes before their effects.
"""

from fedlab.records.diagnosis.history import trainings
from fedlab.records.diagnosis.problem import Problem
from fedlab.records.diagnosis.ranking import diagnose

__all__ = ["Problem", "diagnose", "trainings"]
