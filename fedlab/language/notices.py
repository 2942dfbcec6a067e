"""The marks of the lines that the runtime itself prints, for the caller and not for the screen.

A print is the one message that gets out of a running graph and up through any tree of workers,
with its client. The call that started the work takes these lines out of what was printed.
"""

WARNING = "fedlab warning: "
"""The rest of the line becomes a Python warning at the user's call."""

PATH = "fedlab path: "
"""The rest says how a leaf ran a loop over batches, and why."""

ORIGIN = "fedlab origin: "
"""The rest is JSON: where `accumulate` made a NaN or an Inf while it added this client."""
