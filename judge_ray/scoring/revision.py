"""Pinning a model to its present content, on the driver, before any GPU is held."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from judge_ray.arrays import ASSISTANT, MAIN
from judge_ray.config import Config
from judge_ray.digest import digest
from judge_ray.errors import InputError

HASHED_BYTES = 256 << 20
MODEL_FILES = (".json", ".safetensors", ".bin", ".model", ".jinja", ".txt", ".py")


def pin(name: str, revision: str | None, key: str) -> tuple[str, str]:
    """The name to load, and a hub model's commit or a digest of a folder's files."""
    folder = Path(name).expanduser()
    if not folder.is_dir():
        return name, _commit(name, revision, key)
    if not (folder / "config.json").is_file():
        raise InputError(f"{key}: the folder {name} has no config.json, so it is not a model.")
    if revision:
        raise InputError(f"{key}_revision would have no effect: {name} is a folder, which is known by its files.")
    files = sorted(file for file in folder.iterdir() if file.suffix in MODEL_FILES)
    return str(folder.absolute()), digest([(file.name, _content(file)) for file in files])


def check_access(configs: Iterable[Config]) -> None:
    """So that a sweep's last judge can't be refused after the others have been paid for."""
    models = {
        (name, getattr(config.judge, f"{role}_revision"), f"judge.{role}"): None
        for config in configs
        for role in (MAIN, ASSISTANT)
        if (name := getattr(config.judge, role)) and not config.engine.served
    }
    for model in models:
        pin(*model)


def _content(file: Path) -> str:
    status = file.stat()
    if status.st_size > HASHED_BYTES:  # Too slow to read at every start.
        return f"{status.st_size} {status.st_mtime_ns}"
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def _commit(name: str, revision: str | None, key: str) -> str:
    from huggingface_hub import errors, hf_hub_download

    try:
        snapshot = Path(hf_hub_download(name, "config.json", revision=revision)).parent
        if not any(file.suffix in (".safetensors", ".bin") for file in snapshot.iterdir()):
            _check_gate(name, revision)
        return snapshot.name
    except errors.GatedRepoError as error:
        raise InputError(
            f"{key}: {name} is gated. Accept its terms on its Hugging Face page, and set HF_TOKEN to your token."
        ) from error
    except (OSError, ValueError, errors.EntryNotFoundError) as error:
        cause = str(error).strip().splitlines()[0]
        raise InputError(
            f"{key}: {name} is neither a folder nor a model that Hugging Face serves here. {cause}"
        ) from error


def _check_gate(name: str, revision: str | None) -> None:
    """A refused download falls back on a config from the cache, but the actors will need the weights too."""
    from huggingface_hub import errors, get_hf_file_metadata, hf_hub_url

    try:
        get_hf_file_metadata(hf_hub_url(name, "config.json", revision=revision))
    except errors.GatedRepoError:
        raise
    except Exception:  # With no hub in reach, `plan` and finished runs can do without weights.
        return
