"""Records the run of a Flower app, so that fedlab can show and diagnose it."""

from fedlab.flower.wrapping import record

__all__ = ["record"]
