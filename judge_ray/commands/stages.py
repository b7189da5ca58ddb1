"""The stages as commands run them: each is given its settings, writes to the staging folder, and adds to the record."""

import platform
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field, replace
from importlib import metadata
from pathlib import Path
from typing import Any

import pyarrow as pa

from judge_ray.commands import stored
from judge_ray.config import Config
from judge_ray.config.identity import LATER_LABELS, is_identity, work_digest
from judge_ray.config.keys import among, leaves
from judge_ray.config.secrets import as_yaml, conceal, withheld
from judge_ray.data import Need
from judge_ray.data.label_rounds import LabelRounds
from judge_ray.data.later_labels import LabelFile, read_label_files
from judge_ray.errors import AllFailed, InputError, JudgeRayError, RunError
from judge_ray.prompts.probes import PROBES
from judge_ray.prompts.questions import Reads
from judge_ray.runs.folder import Folder
from judge_ray.runs.record import CONFIG, ERRORS, FORMAT_VERSION, REPORT, LoadedModel, Purpose, Record, Spent
from judge_ray.runs.run import Run
from judge_ray.runs.run_folder import RunFolder, stored_config
from judge_ray.runs.writer import Writer, writing
from judge_ray.scoring import stage
from judge_ray.scoring.ingest import Ingested, ingest
from judge_ray.scoring.input import Input
from judge_ray.scoring.job import Job
from judge_ray.tasks import task_for

LIBRARIES = ("judge-ray", "ray", "vllm", "torch", "transformers", "tokenizers", "pyarrow", "numpy", "scipy")
Items = Callable[[], Iterable[pa.Table]]


@dataclass
class Draft:
    """A run in the making. The folder's earlier results stand until `commit`."""

    writer: Writer
    config: Config
    record: Record
    rounds: LabelRounds = field(default_factory=LabelRounds)
    label_files: list[LabelFile] = field(default_factory=list)
    summary: list[str] = field(default_factory=list)
    problems: list[JudgeRayError] = field(default_factory=list)
    began: float = field(default_factory=time.monotonic)

    @property
    def out(self) -> Folder:
        return self.writer.out

    @property
    def cache(self) -> Folder:
        return stored.cache_of(self.config, self.writer.folder)

    def read_labels(self, *sources: RunFolder) -> None:
        """The folder's rounds, those of the audit that is reduced, and this command's files."""
        data, task = self.config.data, self.config.task
        self.rounds = stored.label_rounds(self.writer)
        for source in reversed(sources):
            if source.folder.real_path != self.writer.folder.real_path:
                self.rounds.adopt(stored.label_rounds(source))
        self.rounds.withdraw(data.withdraw_labels)
        if data.human_path:
            self.label_files = read_label_files(
                data.human_path, data, Need(task_for(task.kind).shape, tuple(task.criteria))
            )

    def input(self, needed: Reads, table: Any) -> Input:
        given = input_for(self.config, needed, table)
        return replace(given, need=replace(given.need, later=self.rounds.for_reading(self.label_files)))

    def ingest(self, given: Input) -> Ingested:
        return ingest(given, self.out, self.writer.logs, self.config.cluster)

    def add_labels(self, items: Items) -> None:
        data = self.config.data
        self.rounds.add(self.label_files, items(), narrowed=bool(data.filter or data.limit or data.sample))
        self.rounds.save(self.out)
        self.record.label_rounds = self.rounds.rounds

    def score(self, job: Job, ingested: Ingested) -> None:
        models = {role: LoadedModel(model.name, model.revision, model.dtype) for role, model in job.models.items()}
        self.out.write_text(CONFIG, as_yaml(self.config))
        self.writer.begin_scoring(models, job.provenance)
        scored = stage.score(job, self.out, self.cache, self.writer.logs, self.config)
        if scored.items_failed == ingested.items and self.writer.record.has_results:
            raise AllFailed(f"Every item failed, so the earlier results stay. {self._first_failure()}.")
        seconds = round(time.monotonic() - self.began, 2)
        self.note(**asdict(ingested), **asdict(scored), status="scored", models=models, provenance=job.provenance)
        self.note(seconds=seconds, seconds_scoring=seconds)
        self.note(spent=self._spent(job))
        tokens = ", ".join(f"{role} {count:,}" for role, count in scored.tokens_computed.items())
        self.summary.append(
            f"{ingested.items:,} items, {scored.items_failed:,} failed. Prompts: {scored.prompts_computed:,} "
            f"computed, {scored.prompts_reused:,} reused. Tokens: {tokens}.\n"
            f"Fields that the judge read: {', '.join(ingested.fields) or 'none'}."
        )

    def note(self, **facts: Any) -> None:
        self.record = self.record.model_copy(update=facts)

    def too_many_failures(self) -> list[JudgeRayError]:
        """Failed items are rarely a random sample, so the figures for the rest may mislead."""
        failed, items, allowed = self.record.items_failed, self.record.items, self.config.max_failed
        if failed <= allowed * items and failed < items:
            return []
        return [
            RunError(
                f"{failed:,} of {items:,} items failed, and max_failed allows {allowed:.1%}. {self._first_failure()}. "
                f"All are listed in {self.writer.folder}/{ERRORS}; the other items' results are kept."
            )
        ]

    def commit(self) -> Run:
        self.out.write_text(CONFIG, as_yaml(self.config))
        problems, replaced = self.problems or self.too_many_failures(), self._replaced()
        self.writer.commit(self.record)
        report = f"Report: {self.writer.folder}/{REPORT}" * (REPORT in self.writer.record.files)
        summary = "\n\n".join(filter(None, [*self.summary, replaced, report]))
        return Run(self.config.output or "", self.writer.record.as_json(), summary, problems)

    def _first_failure(self) -> str:
        first = self.out.read_table(ERRORS).slice(0, 1).to_pylist()[0]
        return f"For {first['id']!r}, {first['reason']}"

    def _spent(self, job: Job) -> Spent:
        now, spent = self.record, self.writer.record.spent
        if not spent or spent.judge != job.provenance.judge:
            spent = Spent(job.provenance.judge, 0, {}, 0)
        if not now.prompts_computed:
            return spent
        tokens = {role: count + spent.tokens.get(role, 0) for role, count in now.tokens_computed.items()}
        return Spent(spent.judge, spent.prompts + now.prompts_computed, tokens, round(spent.seconds + now.seconds, 2))

    def _replaced(self) -> str:
        """Different work never replaces results in silence."""
        earlier = self.writer.record
        if not earlier.has_results:
            return ""
        before = after = leaves(stored_config(self.out))
        with suppress(InputError):
            before = leaves(self.writer.config())
        keys = [key for key in after | before if before.get(key, {}) != after.get(key, {})]
        shaping = ("data", "seed", "method", "logprobs", "task.extras", "task.min_label_mass", "engine.context")
        keys = [key for key in keys if (is_identity(key) or among(key, shaping)) and not among(key, LATER_LABELS)]
        # An inherited path is made absolute when the command runs in another folder.
        keys = [key for key in keys if after.get(key) != f"{earlier.working_folder}/{before.get(key)}"]
        then, now = earlier.provenance, self.record.provenance
        judged_otherwise = then and now and any(then.differences(now, name) for name in now.prompts)
        keys = keys or ["items"] * (earlier.items != self.record.items) + ["model files"] * bool(judged_otherwise)
        said = f"This replaces the folder's earlier results, which had other {', '.join(keys)}." * bool(keys)
        if earlier.details and not self.record.details:
            said += " The earlier metrics, calibrators and report are gone. `reduce` makes them anew."
        return said.strip()


@contextmanager
def drafting(config: Config, purpose: Purpose, names: Sequence[str]) -> Iterator[Draft]:
    inputs = (config.data.path, config.data.human_path, config.logprobs, config.cache)
    with writing(config.output or "", purpose, names, inputs) as writer, _concealing(config, writer.logs):
        record = Record(format_version=FORMAT_VERSION, purpose=purpose, work=work_digest(config, purpose))
        record.working_folder, record.versions = str(Path.cwd()), _versions()
        yield Draft(writer, config, record)


def input_for(config: Config, needed: Reads, table: Any) -> Input:
    task = config.task
    columns = tuple(dict.fromkeys([*needed.columns, *config.report.by]))  # Only those in `needed` shape the keys.
    need = Need(task_for(task.kind).shape, tuple(task.criteria), needed.required, needed.optional, columns)
    probes = [extra for extra in task.extras if extra in PROBES]
    return Input(config.data, need, needed, config.sample_seed, table, probes)


@contextmanager
def _concealing(config: Config, logs: Folder) -> Iterator[None]:
    """Keeps what the saved config withholds out of this command's errors and logs."""
    secrets = withheld(asdict(config))
    earlier = set(logs.names()) if secrets else set()
    try:
        yield
    except JudgeRayError as error:
        if conceal(str(error), secrets) == str(error):
            raise
        raise type(error)(conceal(str(error), secrets)) from None
    finally:
        for name in set(logs.names()) - earlier if secrets else ():
            logs.write_text(name, conceal(logs.read_bytes(name).decode(errors="replace"), secrets))


def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            found[library] = metadata.version(library)
    return found
