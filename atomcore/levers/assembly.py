"""Fit a recipe's levers together: conflicts, requirements and order."""

from collections.abc import Mapping
from dataclasses import dataclass

from atomcore.errors import InputError
from atomcore.levers.hooks import Hooks, blaming
from atomcore.levers.lever import Clock, Lever, Provided
from atomcore.recipe.schema import Recipe


class UnmetRequirement(InputError):
    """A lever requires something that no lever in the recipe provides."""

    def __init__(self, lever: str, name: str, available: Mapping[str, Provided]) -> None:
        super().__init__(
            f"lever {lever} requires {name!r} at these settings, and no lever that is on provides it. "
            f"This recipe has: {', '.join(available)}. `atomcore levers` lists what each lever provides"
        )
        self.lever, self.name = lever, name


@dataclass(frozen=True)
class Assembly:
    """Levers that are connected, but not yet built."""

    levers: list[Lever]
    hooks: Hooks
    clock: Clock
    provided: dict[str, Provided]
    providers: dict[str, str]
    """The lever behind each name in `provided` that is not the core's."""


def assemble(recipe: Recipe, classes: Mapping[str, type[Lever]]) -> Assembly:
    clock, modes, width = Clock(), recipe.field.modes, recipe.field.width
    provided: dict[str, Provided] = {"field": modes * width, "persistence": width, "atom": width, "state": width}
    providers: dict[str, str] = {}
    levers: dict[str, Lever] = {}
    for name, kind in classes.items():
        if rivals := [other for other in kind.conflicts if other in classes]:
            raise InputError(f"the levers {name} and {rivals[0]} conflict. Switch one off, as in `{rivals[0]}: off`")
        with blaming(name, "provides"):
            levers[name] = kind(name, recipe, clock)
            published = dict(levers[name].provides())
        for feature, value in published.items():
            if feature in provided:
                raise InputError(f"{name} and {providers.get(feature, 'the core')} both provide {feature!r}")
            provided[feature], providers[feature] = value, name
    earlier: dict[str, set[str]] = {}
    for name, lever in levers.items():
        with blaming(name, "requires"):
            required = list(lever.requires())
        for feature in required:
            if feature not in provided:
                raise UnmetRequirement(name, feature, provided)
            lever.required[feature] = provided[feature]
        earlier[name] = {*lever.after, *map(providers.get, required)} & levers.keys() - {name}  # type: ignore[assignment]
    ordered = [levers[name] for name in _ordered(earlier)]
    return Assembly(ordered, Hooks(ordered), clock, provided, providers)


def _ordered(earlier: dict[str, set[str]]) -> list[str]:
    """Each lever after those that it names or reads from, and otherwise by name."""
    order: list[str] = []
    while waiting := sorted(earlier.keys() - order):
        ready = [name for name in waiting if earlier[name].issubset(order)]
        if not ready:
            raise InputError(f"these levers each come after another of them, in a circle: {', '.join(waiting)}")
        order.append(ready[0])
    return order
