"""Content hashes, which name work in the cache."""

import hashlib
import json


def digest(*content: object) -> str:
    """16 hexadecimal digits for anything that JSON can hold."""
    return fingerprint(json.dumps(content, sort_keys=True).encode())


def fingerprint(content: bytes) -> str:
    return hashlib.blake2b(content, digest_size=8).hexdigest()
