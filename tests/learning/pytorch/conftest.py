import torch

torch.set_num_threads(1)  # The processes share two cores, and these models are tiny.
