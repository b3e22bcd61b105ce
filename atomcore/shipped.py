"""What comes with the package: its recipes, and the manifests that say which plugin holds which lever."""

import json
import os
import shlex
import tomllib
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

_PACKAGE = Path(__file__).parent
_ROOT = _PACKAGE / "_shipped" if (_PACKAGE / "_shipped").is_dir() else _PACKAGE.parent  # a wheel, or the checkout
RECIPES = _ROOT / "recipes"


def locate(name: str | Path, beside: Path = Path(), folder: Path = RECIPES) -> Path:
    """The file that a user means: a path from `beside`, or else the shipped recipe of that name, such as `control`."""
    path, shipped = beside / os.path.expanduser(name), folder / f"{name}.yaml"
    return shipped if not os.path.isfile(path) and os.path.isfile(shipped) else path


def plugin_folders(group: str) -> dict[str, str]:
    """The folder under `plugins/` that holds each entry point of a group, whether it is installed or not."""
    return {
        name: manifest.parent.name
        for manifest in _ROOT.glob("plugins/*/pyproject.toml")
        for name in tomllib.loads(manifest.read_text("utf-8"))["project"]["entry-points"].get(group, ())
    }


def install_command(folder: str) -> str:
    """The command that installs a plugin together with the core, from wherever the core came from."""
    origin = json.loads(distribution("atomcore").read_text("direct_url.json") or "{}")
    if "vcs_info" in origin:
        url = f"git+{origin['url']}@{origin['vcs_info']['commit_id']}"
        return shlex.join(["pip", "install", url, f"{url}#subdirectory=plugins/{folder}"])
    if "dir_info" in origin:
        checkout = Path(url2pathname(urlparse(origin["url"]).path))
        flag = ["-e"] if origin["dir_info"].get("editable") else []
        return shlex.join(["pip", "install", *flag, str(checkout), *flag, str(checkout / "plugins" / folder)])
    return f"pip install . ./plugins/{folder}  (in a checkout of atomcore)"
