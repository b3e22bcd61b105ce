"""Corpora that are fetched by name."""

import hashlib
import http.client
import os
import urllib.request
from pathlib import Path
from typing import NamedTuple

import platformdirs

from atomcore.errors import InputError
from atomcore.files import write_atomically


class Download(NamedTuple):
    url: str
    sha256: str


DOWNLOADS = {
    "tinyshakespeare": Download(
        "https://raw.githubusercontent.com/karpathy/char-rnn/"
        "6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e/data/tinyshakespeare/input.txt",
        "86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed",
    )
}


def fetch(name: str) -> Path:
    """The file of a named corpus: in `$ATOMCORE_DATA`, else in the user's cache, else downloaded into that cache."""
    url, sha256 = DOWNLOADS[name]
    cached = platformdirs.user_cache_path("atomcore") / f"{name}.txt"
    if (folder := os.environ.get("ATOMCORE_DATA")) and (own := Path(folder, cached.name)).is_file():
        if _sha256(own.read_bytes().replace(b"\r\n", b"\n")) != sha256:
            raise InputError(f"{own} is not {name}: its checksum differs. To use it anyway, name it by its path")
        return own
    if cached.is_file() and _sha256(cached.read_bytes()) == sha256:
        return cached
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            content = response.read()
    except (OSError, http.client.HTTPException) as error:
        advice = f"Save it as {cached.name} in a folder, and set ATOMCORE_DATA to that folder"
        raise InputError(f"cannot download {name} from {url}: {error}. {advice}") from error
    if _sha256(content) != sha256:
        raise InputError(f"what {url} sent is not {name}: its checksum differs")
    cached.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(cached, content)
    return cached


def _sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
