"""Find levers and probes by name. Nothing that is installed is imported until it is asked for."""

import hashlib
import re
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from importlib.metadata import entry_points
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar

from atomcore import shipped
from atomcore.errors import InputError, describe, unknown

T = TypeVar("T")

Plugins = Iterable[str | Path | type]
"""Levers and probes that are not installed: Python files, or the classes themselves."""


@dataclass(frozen=True)
class Entry:
    name: str
    distribution: str
    version: str
    load: Callable[[], Any]


class Registry(Generic[T]):
    """The subclasses of `base` in the entry-point group `atomcore.{kind}s`, and in `plugins`."""

    def __init__(self, kind: str, base: type[T], plugins: Plugins = ()) -> None:
        self._kind, self._base = kind, base
        self.entries: dict[str, list[Entry]] = defaultdict(list)
        self._needs_extra: dict[str, str] = {}
        for point in entry_points(group=f"atomcore.{kind}s"):
            assert point.dist is not None
            if all(map(find_spec, point.extras)):  # an entry point's extra is named as the module that it brings
                self.entries[point.name].append(Entry(point.name, point.dist.name, point.dist.version, point.load))
            else:
                self._needs_extra[point.name] = f"pip install {' '.join(point.extras)}"
        for plugin in dict.fromkeys(plugins):
            for entry in self._unpackaged(plugin):
                self.entries[entry.name].append(entry)
        self.entries = dict(sorted(self.entries.items()))

    def known(self) -> set[str]:
        """The names that are installed, and those of atomcore's own plugins, installed or not."""
        return self.entries.keys() | shipped.plugin_folders(f"atomcore.{self._kind}s").keys()

    def entry(self, name: str) -> Entry:
        entries = self.entries.get(name, [])
        if len(entries) > 1:
            sources = " and ".join(entry.distribution for entry in entries)
            raise InputError(f"{sources} each define the {self._kind} {name}. Remove or rename one")
        if entries:
            return entries[0]
        if name in self._needs_extra:
            raise InputError(f"the {self._kind} {name} needs an extra. Run: {self._needs_extra[name]}")
        if folder := shipped.plugin_folders(f"atomcore.{self._kind}s").get(name):
            raise InputError(f"the {self._kind} {name} is not installed. Run: {shipped.install_command(folder)}")
        raise InputError(f"{unknown(self._kind, name, self.known())}. Install your own, or pass --plugin FILE.py")

    def load(self, name: str) -> type[T]:
        entry = self.entry(name)
        try:
            loaded = entry.load()
        except (Exception, SystemExit) as error:
            problem = describe(error)
            raise InputError(f"the {self._kind} {name} of {entry.distribution} fails on import: {problem}") from error
        if not self._extends_base(loaded):
            raise InputError(f"{name} of {entry.distribution} is not a subclass of atomcore.{self._base.__name__}")
        return loaded

    def version(self, name: str) -> str:
        """The distribution and version, with a hash of the code, since an editable plugin keeps its version."""
        entry = self.entry(name)
        return f"{entry.distribution} {entry.version}{_code_hash(self.load(name).__module__)}"

    def _extends_base(self, value: Any) -> bool:
        return isinstance(value, type) and issubclass(value, self._base)

    def _unpackaged(self, plugin: str | Path | type) -> Iterator[Entry]:
        if isinstance(plugin, type):
            classes, source, version = [plugin], plugin.__module__, "unpackaged"
        else:
            module = _import(Path(plugin))
            classes = [item for item in vars(module).values() if getattr(item, "__module__", "") == module.__name__]
            source, version = Path(plugin).name, module.__version__
        for found in filter(self._extends_base, dict.fromkeys(classes)):
            if not found.__name__.startswith("_"):
                yield Entry(snake_case(found.__name__), source, version, lambda found=found: found)  # type: ignore[misc]


@cache
def _code_hash(module: str) -> str:
    """Of the files beside an installed module, if it is in a package. It is cached, as the code that runs is."""
    spec = getattr(sys.modules.get(module), "__spec__", None)
    if spec is None or not spec.has_location:
        return ""
    files = sorted(Path(spec.origin).parent.glob("*.py")) if spec.parent else [Path(spec.origin)]
    return f" ({hashlib.sha256(b''.join(map(Path.read_bytes, files))).hexdigest()[:8]})"


def snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name).lower()


def _import(path: Path) -> ModuleType:
    """Import a file once for each content that it has. Its version is the hash of that content."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the plugin {path}: {error.strerror}") from error
    version = hashlib.sha256(source).hexdigest()[:12]
    name = f"atomcore_plugin_{version}"
    if name not in sys.modules:
        module = sys.modules[name] = ModuleType(name)
        vars(module).update(__file__=str(path.absolute()))
        try:
            exec(compile(source, path, "exec"), vars(module))
        except (Exception, SystemExit) as error:
            del sys.modules[name]
            raise InputError(f"the plugin {path} fails on import: {describe(error)}") from error
        vars(module).update(__version__=version)
    return sys.modules[name]
