"""TensorFlow graphs: from a Python function to a graph, and from a graph to its results.

Other packages take `tf` from here, so that it is imported without its start-up messages.
"""

from typing import Any

from fedlab.graphs.quiet import import_tensorflow

tf: Any = import_tensorflow()
