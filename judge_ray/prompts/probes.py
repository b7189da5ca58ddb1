"""Content-free items, whose verdicts show what a judge says when there is nothing to prefer."""

import random
from collections.abc import Sequence

import pyarrow as pa

CONTEXTUAL, DOMAIN_CONTEXT = PROBES = ("contextual", "domain_context")
PLACEHOLDERS = ("N/A", "[MASK]", "")
RANDOM_TEXTS = 20
SAMPLED_ITEMS = 1000


def probe_items(name: str, sample: pa.Table, texts: Sequence[str], seed: int) -> list[dict[str, str]]:
    """Fills the columns `texts`: with placeholders, or with random words of `sample` at its mean lengths."""
    if name == CONTEXTUAL:
        return [dict.fromkeys(texts, placeholder) for placeholder in PLACEHOLDERS]
    # An item's responses draw on one pool, so the probes favour none.
    pools: dict[str, list[str]] = {}
    sources = {column: "response" if column.startswith("response") else column for column in texts}
    for column, source in sources.items():
        pools.setdefault(source, []).extend(text or "" for text in sample[column].to_pylist())
    words = {source: sorted(" ".join(pool).split()) for source, pool in pools.items()}
    draw = random.Random(seed).choices
    return [
        {
            column: " ".join(draw(words[source], k=len(words[source]) // len(pools[source])))
            for column, source in sources.items()
        }
        for _ in range(RANDOM_TEXTS)
    ]
