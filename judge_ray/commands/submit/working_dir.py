"""What a job is sent: this copy of judge-ray, the user's local files, and overrides that find them on arrival."""

import json
import os
import zipfile
from collections.abc import Iterator
from dataclasses import asdict
from functools import reduce
from importlib.resources import files
from pathlib import Path, PurePath
from typing import Any

from omegaconf import OmegaConf

from judge_ray.config import Config
from judge_ray.config.compose import Point, as_overrides, hydra_config
from judge_ray.data.files import find_files
from judge_ray.errors import InputError
from judge_ray.runs.folder import Folder
from judge_ray.runs.record import CALIBRATORS, CONFIG, ERRORS, ITEM_INDEX, ITEMS, LABELS, LOGPROBS, RECORD
from judge_ray.runs.run_folder import RunFolder

REQUEST = "judge-ray-request.json"
MAX_BYTES = 100 << 20
"""Of the archive. Ray's dashboard refuses a larger one."""
BEST_COMPRESSION = 20
TABLES = ("data.path", "data.human_path", "logprobs")
RUN_FOLDERS = ("audit", "method.pairwise.reuse")
MODELS = ("judge.main", "judge.assistant")
ON_THE_CLUSTER = "For a path on the cluster's own mounts, write file:///PATH."


class WorkingDir:
    def __init__(self, command: str, config_dir: str | None) -> None:
        self._command = command
        self._points: list[Point] = []
        self._files: dict[str, Path] = {}
        for package in ("judge_ray", "judge_ray.conf"):  # A checkout keeps these two apart.
            root = Path(str(files(package)))
            found = (file for file in root.rglob("*") if file.is_file() and file.suffix != ".pyc")
            self._files |= {PurePath(*package.split("."), file.relative_to(root)).as_posix(): file for file in found}
        self._config_dir = config_dir
        if config_dir:
            self._take(*Path(config_dir).rglob("*.yaml"))

    def add(self, point: Point, config: Config) -> None:
        """Takes a run's files. Overrides are added for whatever would mean something else on another machine."""
        content = asdict(config)

        def value(key: str) -> Any:
            return reduce(dict.__getitem__, key.split("."), content)

        pinned = _interpolated(OmegaConf.to_container(hydra_config(point.overrides, self._config_dir)), content)
        for key, sent in self._inputs(config, {key: value(key) for key in (*TABLES, *RUN_FOLDERS, *MODELS)}):
            if sent != value(key):
                pinned[key] = sent
        self._points.append(Point([*point.overrides, *as_overrides(pinned)], point.swept))

    def _inputs(self, config: Config, paths: dict[str, str | None]) -> Iterator[tuple[str, Any]]:
        for key, path in paths.items():
            if not path or "://" in path:
                continue
            if key in MODELS:  # Too large to send, so the nodes must mount the folder.
                yield key, str(_absolute(path)) if _absolute(path).is_dir() else path
                continue
            try:
                self._take(
                    *self._run_files(key, path) if key in RUN_FOLDERS else _table_files(path, key == "data.human_path")
                )
            except InputError as error:
                raise InputError(f"{key}: {error} {ON_THE_CLUSTER}") from error
            yield key, _on_arrival(path)
        yield "task.template", self._template(config.task.template)
        yield "task.extras", [self._template(extra) for extra in config.task.extras]
        yield "cluster.address", None  # A job runs on the cluster that it was sent to.

    def _template(self, reference: str) -> str:
        if not _absolute(reference).is_file():
            return reference
        self._take(_absolute(reference))
        return _on_arrival(reference)

    def _run_files(self, key: str, path: str) -> list[Path]:
        run, names = RunFolder.open(Folder.at(path)), [CONFIG, CALIBRATORS]
        if key == "audit" and self._command == "reduce":
            names += [ITEMS, ITEM_INDEX, LABELS, ERRORS, LOGPROBS]
        return [
            Path(run.folder.path, file) for file in (RECORD, *(f for name in names for f in run.record.files_in(name)))
        ]

    def _take(self, *found: Path) -> None:
        self._files |= {_on_arrival(str(file)): file for file in found}

    def write(self, path: Path) -> Path:
        config_dir = self._config_dir and _on_arrival(self._config_dir)
        request = {"command": self._command, "points": list(map(asdict, self._points)), "config_dir": config_dir}
        sizes = {file: file.stat().st_size for file in self._files.values()}
        if sum(sizes.values()) < BEST_COMPRESSION * MAX_BYTES:
            with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
                archive.writestr(REQUEST, json.dumps(request))
                for name, file in self._files.items():
                    archive.write(file, name)
            if path.stat().st_size < MAX_BYTES:
                return path
        raise InputError(
            f"The job's files come to {sum(sizes.values()) >> 20:,} MiB, the largest being "
            f"{max(sizes, key=sizes.__getitem__)}, and Ray takes {MAX_BYTES >> 20} MiB once compressed. "
            f"Put the data in a bucket, and give its s3:// or gs:// URI. {ON_THE_CLUSTER}"
        )


def unpack() -> tuple[str, list[Point], str | None]:
    """In the job's working folder: its command, its runs and the user's config folder."""
    request = json.loads(Path(REQUEST).read_text())
    return request["command"], [Point(**point) for point in request["points"]], request["config_dir"]


def _interpolated(written: Any, resolved: dict[str, Any]) -> dict[str, Any]:
    """The settings that are written with `${…}`, such as this machine's variables, with their values here."""
    return {
        key: _interpolated(written[key], value) if isinstance(written[key], dict) else value
        for key, value in resolved.items()
        if "${" in str(written.get(key))
    }


def _table_files(path: str, labels: bool) -> list[Path]:
    return [Path(file.path) for file in find_files(path, labels)]


def _absolute(path: str) -> Path:
    return Path(os.path.abspath(Path(path).expanduser()))  # noqa: PTH100  (`resolve` would rename a link)


def _on_arrival(path: str) -> str:
    """What is under the current folder keeps its relative path, so the config is the same as a local run's."""
    whole = _absolute(path)
    if not path.startswith("~") and not Path(path).is_absolute() and ".." not in Path(path).parts:
        return path
    if whole.is_relative_to(Path.cwd()):
        return whole.relative_to(Path.cwd()).as_posix()
    return PurePath("sent", *whole.parts[1:]).as_posix()
