"""Stable names for content."""

import msgspec
import xxhash

_encode = msgspec.json.Encoder(order="deterministic").encode


def digest(*values: object) -> str:
    return xxhash.xxh3_128_hexdigest(_encode(values))


def short_digest(*values: object) -> str:
    """For ids and clusters, which are stored where the text itself must not be."""
    return digest(*values)[:12]
