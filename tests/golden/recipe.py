"""What the Python package saved in v1/python. Change nothing that is here."""

from collections import OrderedDict, deque, namedtuple

import ml_dtypes
import numpy as np
import torch

Point = namedtuple("Point", ["x", "y"])


def tree():
    shared = np.arange(6, dtype=np.int16).reshape(2, 3)
    return {
        "arrays": [shared, shared, np.asarray([1.5, -2], ml_dtypes.bfloat16), np.float32(0.25)],
        "tensors": (torch.tensor([3, -4], dtype=torch.bfloat16), torch.eye(3).to_sparse()),
        "plain": [None, True, -7, 2**70, 0.1, "caf\u00e9", b"\0\xff"],
        "long": {"numbers": list(range(20)), "mixed": (1, "a", None, 2.5) * 5},
        "keys": {25: 1, "25": 2, (1, "b"): 3, None: 4, "a/b": 5},
        "containers": [Point(1, 2.0), OrderedDict(b=1, a=2), deque([1, 2]), (), {}],
    }


def training(trained):
    """A module, its optimizer and a random generator, as they were saved or as they begin."""
    module = torch.nn.Sequential(OrderedDict(dense=torch.nn.Linear(3, 2)))
    groups = [{"params": [parameter]} for parameter in module.parameters()]
    optimizer = torch.optim.SGD(groups, lr=1, momentum=0.5)
    for number, group in enumerate(optimizer.param_groups if trained else []):
        (parameter,) = group["params"]
        parameter.data = torch.arange(float(parameter.numel())).view_as(parameter) + number
        optimizer.state[parameter]["momentum_buffer"] = -parameter.data
        group["lr"] = 0.25 / (number + 1)
    return {"model": module, "optimizer": optimizer, "random": np.random.default_rng(int(trained))}
