"""The usual source of training blocks."""

from typing import Protocol, runtime_checkable

import numpy as np

from atomcore.data.block import Block
from atomcore.data.text import Text
from atomcore.errors import InputError
from atomcore.recipe.schema import Recipe
from atomcore.seeds import derive_seed


@runtime_checkable
class Batches(Protocol):
    """A source of training blocks. It keeps no state, so a run that resumes needs only its cursor."""

    steps: int
    """How many steps the run takes."""

    def block(self, cursor: int) -> Block:
        """The block that follows `cursor` ticks of training."""


class Stream:
    """Lanes spread evenly over the text, each reading on from block to block and wrapping at the end."""

    def __init__(self, text: Text, recipe: Recipe) -> None:
        lanes, ticks = recipe.train.lanes, recipe.train.ticks
        if len(text) <= lanes * ticks:
            raise InputError(
                f"the corpus is too short: its training split has {len(text):,} bytes, and {lanes} lanes × {ticks} "
                f"ticks need {lanes * ticks + 1:,}. Use more text, or lower train.lanes or train.ticks"
            )
        self.steps = recipe.train.steps
        self._text = text
        self._span = len(text) - 1  # the last byte has no next one
        starts = derive_seed(recipe.seed, "lanes") % self._span + np.arange(lanes) * self._span // lanes
        self._first = starts + np.arange(ticks)[:, None]

    def block(self, cursor: int) -> Block:
        return Block.at(self._text, (self._first + cursor) % self._span)
