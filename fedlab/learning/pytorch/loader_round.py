"""`next` of an algorithm that was given loaders, for a call by hand."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import fedlab as fl
from fedlab.language.aliases import PythonValue
from fedlab.language.errors import short_tracebacks
from fedlab.learning.pytorch import loaders


class LoaderRound(fl.Computation):
    """`argument(data, seeds)` turns the loaders into the batches that the clients' seeds draw."""

    def __init__(self, staged: fl.Computation, argument: Callable[[Any, Any], Any]) -> None:
        super().__init__(staged.to_building_block(), staged.declared_parameters)
        self._argument, self.__signature__ = argument, inspect.signature(staged)

    @short_tracebacks()
    def __call__(self, *args: object, **kwargs: object) -> PythonValue:
        given = self.__signature__.bind(*args, **kwargs).arguments
        data, seeds = given["data"], given["client_seeds"]
        if isinstance(data, Mapping) and any(map(loaders.is_loader, data.values())):
            if not (isinstance(seeds, Mapping) and seeds.keys() == data.keys()):
                raise ValueError(f"`client_seeds` must have a seed for each of {list(data)}.")
            given["data"] = self._argument(data, {label: seeds[label] for label in data})
        return super().__call__(*given.values())
