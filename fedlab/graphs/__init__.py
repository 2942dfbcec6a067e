"""TensorFlow graphs: tracing a function, loading, batching; tensors and datasets as values.

Other packages take `tf` from here, so that it is imported without its start-up messages.
"""

from typing import Any

from fedlab.graphs.quiet import import_tensorflow

tf: Any = import_tensorflow()
