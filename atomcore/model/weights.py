"""A model's weights as a value: hashed, saved, and handed to another recipe."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from atomcore.errors import InputError
from atomcore.model.model import Model


@dataclass(frozen=True)
class Weights:
    """Parameters and saved buffers by name."""

    tensors: dict[str, Tensor]
    constants: frozenset[str]
    """The buffers that training has not changed. They are saved, but are not part of the digest."""

    def digest(self) -> str:
        digest = hashlib.sha256()
        for name in sorted(self.tensors.keys() - self.constants):
            digest.update(f"{name} {hash_tensor(self.tensors[name])}\n".encode())
        return digest.hexdigest()


def hash_tensor(tensor: Tensor) -> str:
    raw = tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
    digest = hashlib.sha256(f"{tensor.dtype} {list(tensor.shape)}".encode())
    digest.update(raw.data)
    return digest.hexdigest()


def copied(tensor: Tensor) -> Tensor:
    return tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)


class WeightKeeper:
    """Takes a model's weights out and puts others in. It remembers buffers as built, to tell which have changed."""

    def __init__(self, model: Model) -> None:
        self._model = model
        parameters = dict(model.named_parameters(remove_duplicate=False))
        self._built = {name: copied(value) for name, value in model.state_dict().items() if name not in parameters}

    def take(self) -> Weights:
        tensors = {name: copied(value) for name, value in self._model.state_dict().items()}
        constants = {name for name, built in self._built.items() if torch.equal(built, tensors[name])}
        return Weights(tensors, frozenset(constants))

    def put(self, weights: Weights, trained_with: Mapping[str, Any]) -> None:
        """Load weights that were trained with these levers and settings.

        Levers that are now off are dropped. New ones keep their fresh weights, and migrate the rest.
        """
        model, levers = self._model, self._model.recipe.plain()["levers"]
        retuned = tuple(f"levers.{name}." for name in levers if levers[name] != trained_with.get(name))
        following = self._following_settings(weights, trained_with, retuned)
        for name, own in model.state_dict().items():
            saved = weights.tensors.get(name)
            if saved is None and not name.startswith(retuned):
                raise InputError(f"the saved weights have no {name}. Has the lever's code changed?")
            if saved is None or name in following:
                continue
            if saved.shape != own.shape:
                raise InputError(
                    f"the saved weights have another shape: {name} is {list(saved.shape)} there, and "
                    f"{list(own.shape)} in this recipe. Keep the sizes that they were trained with"
                )
            own.copy_(saved)
            if name in weights.constants:
                self._built[name] = saved
        with torch.no_grad():
            for call in model.hooks["migrate"]:
                if call.lever.name not in trained_with:
                    call(weights=model.state_dict())

    def _following_settings(
        self, weights: Weights, trained_with: Mapping[str, Any], retuned: tuple[str, ...]
    ) -> set[str]:
        """The constants that the changed settings change. Others, such as a random projection, go with the weights."""
        doubtful = {name for name in weights.constants & self._built.keys() if name.startswith(retuned)}
        then: dict[str, Tensor] = {}
        for lever in {name.split(".")[1] for name in doubtful}:
            with suppress(Exception):  # the old settings need not suit this recipe
                then |= self._model.built_with(lever, trained_with[lever])
        return {name for name in doubtful if name not in then or not torch.equal(then[name], self._built[name])}
