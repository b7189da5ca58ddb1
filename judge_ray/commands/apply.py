"""`apply`: judging new items with an audit's judge, prompt and calibrators, at the lowest cost."""

from dataclasses import replace
from typing import Any

from judge_ray.arrays import ASSISTANT
from judge_ray.commands.audit import scoring
from judge_ray.config import Config
from judge_ray.data import Need
from judge_ray.errors import InputError
from judge_ray.methods.policy import load_policy
from judge_ray.prompts.questions import Reads, questions, reads
from judge_ray.runs.calibrators import load_calibrators
from judge_ray.runs.mismatch import refuse_mismatch
from judge_ray.runs.run import APPLY, FINISHED, Run
from judge_ray.scoring import cluster
from judge_ray.scoring.ingest import Input
from judge_ray.scoring.job import Job, make_job
from judge_ray.scoring.results import AppliedPolicy, write_results


def apply(config: Config, source: Any = None) -> Run:
    given, job, fitted = prepare(config)
    given = replace(given, table=source, need=replace(given.need, source=True))
    with scoring(config, given, lambda: job, APPLY, lambda out, cache: write_results(job, fitted, out, cache)) as (
        run,
        _,
    ):
        passes = (run.record["prompts_computed"] + run.record["prompts_reused"]) / run.record["items"]
        run.note(status=FINISHED, audit=config.audit, prompts_per_item=round(passes, 4))
        run.summary += f"\nThat is {passes:.2f} prompts for each item. Each one's result is in results.parquet."
    return run


def prepare(config: Config) -> tuple[Input, Job, AppliedPolicy]:
    """What the audit's judge reads of an item, and the job that judges as the audit recommends."""
    audit = Run.open(config.audit or "")
    if (
        "provenance" not in audit.record
        and "status" in audit.record
        and not (config.allow_mismatch and config.judge.main)
    ):
        raise InputError(
            f"{audit.folder} records no judge or prompt. If you know them, name them and set allow_mismatch=true."
        )
    calibrators = load_calibrators(audit.folder / "calibrators")
    asked = questions(replace(config.task, extras=[]))
    job = make_job(config, asked, cluster.gpus_per_actor(config))
    for saved in calibrators:
        labels = {question.variant: list(question.labels) for question in asked}
        refuse_mismatch(saved, job.provenance, labels, config.allow_mismatch)
    policy = load_policy(audit.folder / "calibrators", config.method)
    first = policy.wanted({}, 1)
    if lacking := set(first) - {(slot.question.criterion, slot.question.variant, slot.role) for slot in job.slots}:
        raise InputError(f"The audit's method needs {' / '.join(min(lacking))}, which this config leaves out.")
    if all(role != ASSISTANT for *_, role in first):
        job = replace(job, models={role: model for role, model in job.models.items() if role != ASSISTANT})
    fitted = AppliedPolicy(
        policy, {variant: labels for saved in calibrators for variant, labels in saved.labels.items()}
    )
    needed = _as_audited(reads(asked), audit, config)
    given = Input(config.data, Need(config.task.kind, (), *needed), needed, config.seed, prepare=policy.prepare)
    return given, replace(job, wanted=fitted.wanted), fitted


def _as_audited(needed: Reads, audit: Run, config: Config) -> Reads:
    """A field that the audit's prompts showed, or didn't, is treated alike here: else it would be another prompt."""
    if config.allow_mismatch or "fields" not in audit.record:
        return needed
    shown = tuple(field for field in needed.optional if field in audit.record["fields"])
    return Reads(needed.required + shown, (), needed.columns)
