"""`apply`: judging new items with an audit's judge, prompt and calibrators, at the lowest cost."""

from dataclasses import replace
from typing import Any

from judge_ray.arrays import ASSISTANT
from judge_ray.commands import stored
from judge_ray.commands.stages import drafting
from judge_ray.config import Config
from judge_ray.config.identity import is_identity
from judge_ray.config.keys import among, changed
from judge_ray.data import Need
from judge_ray.errors import InputError
from judge_ray.prompts.questions import Reads, reads
from judge_ray.runs.calibrators import SavedCalibrator
from judge_ray.runs.folder import Folder, redact
from judge_ray.runs.mismatch import mismatch
from judge_ray.runs.provenance import Provenance
from judge_ray.runs.record import APPLIED, CALIBRATORS
from judge_ray.runs.run import Run
from judge_ray.runs.run_folder import RunFolder
from judge_ray.scoring import cluster
from judge_ray.scoring.input import Input
from judge_ray.scoring.job import Job, make_job
from judge_ray.scoring.results import AppliedPolicy, write_results
from judge_ray.tasks import load_policy, questions, task_for


def apply(config: Config, table: Any = None) -> Run:
    given, job, policy = prepare(config)
    with drafting(config, "apply", APPLIED) as draft:
        ingested = draft.ingest(replace(given, table=table, need=replace(given.need, source=True)))
        draft.score(job, ingested)
        write_results(job, policy, draft.out, draft.cache, draft.writer.logs, config.cluster)
        passes = draft.record.prompts / ingested.items
        draft.note(status="finished", audit=redact(config.audit or ""), prompts_per_item=round(passes, 4))
        draft.summary[-1] += f"\nThat is {passes:.2f} prompts for each item. Each one's result is in results.parquet."
        return draft.commit()


def prepare(config: Config) -> tuple[Input, Job, AppliedPolicy]:
    """What the audit's judge reads of an item, and the job that judges as the audit recommends."""
    audit = RunFolder.open(Folder.at(config.audit or ""))
    if not audit.record.provenance and not (config.allow_mismatch and config.judge.main):
        raise InputError(
            f"{audit.folder} records no judge or prompt. If you know them, name them and set allow_mismatch=true."
        )
    calibrators = stored.calibrators(audit)
    asked = questions(replace(config.task, extras=[]))
    job = make_job(config, asked, cluster.gpus_per_actor(config))
    if not config.allow_mismatch:
        _refuse_another_judge(calibrators, job.provenance, changed(audit.config(), config))
    policy = load_policy(audit.folder / CALIBRATORS, config.method)
    first = policy.wanted({}, 1)
    if lacking := set(first) - {(slot.question.criterion, slot.question.variant, slot.role) for slot in job.slots}:
        raise InputError(f"The audit's method needs {' / '.join(min(lacking))}, which this config leaves out.")
    if all(role != ASSISTANT for *_, role in first):
        job = replace(job, models={role: model for role, model in job.models.items() if role != ASSISTANT})
    applied = AppliedPolicy(policy, {name: labels for saved in calibrators for name, labels in saved.labels.items()})
    needed = reads(asked)
    if audit.record.fields is not None and not config.allow_mismatch:
        # A field that the audit's prompts showed, or didn't, is treated alike here: else it would be another prompt.
        shown = tuple(field for field in needed.optional if field in audit.record.fields)
        needed = Reads(needed.required + shown, (), needed.columns)
    given = Input(
        config.data,
        Need(task_for(config.task.kind).shape, (), *needed),
        needed,
        config.sample_seed,
        prepare=policy.prepare,
    )
    return given, replace(job, wanted=applied.wanted), applied


def _refuse_another_judge(calibrators: list[SavedCalibrator], now: Provenance, settings: list[str]) -> None:
    """The keys decide. The `settings` that differ from the audit's are named, as the likely cause."""
    for saved in calibrators:
        then = saved.provenance
        found = [each for criterion in then.prompts | now.prompts for each in then.differences(now, criterion)]
        found += [f"the {role} model, which the audit lacked" for role in now.judge.keys() - then.judge.keys()]
        # Words' values are in no prompt, but the calibrator is fitted on them.
        if found or any(among(key, ["task.words"]) for key in settings):
            named = [key for key in settings if is_identity(key) and not key.endswith(("_revision", ".dtype"))]
            raise mismatch(saved.criterion, [*dict.fromkeys(found), *[", ".join(named)] * bool(named)])
