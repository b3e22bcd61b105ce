"""What the table and the trie of a whole corpus come to."""

import time
from pathlib import Path
from typing import Any

from atomcore import DataSettings, read_text, validated
from atomcore_cap_fold.suffixes import Bytes
from atomcore_cap_fold.table import Cutoffs, build_table
from atomcore_cap_fold.trie import Trie


def build(corpus: str | Path, **options: Any) -> dict[str, Any]:
    """Build the fold table and count what is in it. Options are cut-offs, and `data` settings such as `reverse`."""
    content, cutoffs = _read(corpus, options)
    start = time.perf_counter()
    table = build_table(content, cutoffs)
    return {
        "caps": table.caps,
        "folded": table.folded,
        "dead_ends": table.caps - table.folded,
        "mean_entropy": table.mean_entropy,
        "w_histogram": table.w_histogram,
        "table_bytes": table.size,
        "seconds": time.perf_counter() - start,
    }


def profile(corpus: str | Path, **options: Any) -> dict[str, Any]:
    """Measure the radix trie. Of the cut-offs, only `depth` bears on it."""
    content, cutoffs = _read(corpus, options)
    trie = Trie(content, cutoffs.depth)
    return {name: getattr(trie, name) for name in ("nodes", "edge_bytes", "full_depth_nodes", "mean_cap_edge")}


def _read(corpus: str | Path, options: dict[str, Any]) -> tuple[Bytes, Cutoffs]:
    given = {name: value for name, value in options.items() if value is not None}
    data = {name: given.pop(name) for name in DataSettings.model_fields if name in given}
    cutoffs = validated(Cutoffs, given, "the options")
    return read_text(validated(DataSettings, data | {"source": corpus}, "the options")).bytes, cutoffs
