"""`audit`, the main path, and `score`, its first half."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from judge_ray.commands import stored
from judge_ray.commands.stages import Draft, drafting
from judge_ray.config import Config
from judge_ray.prompts.questions import Question, reads
from judge_ray.runs.record import AUDITED
from judge_ray.runs.run import Run
from judge_ray.scoring import cluster
from judge_ray.scoring.ingest import Ingested
from judge_ray.scoring.job import make_job
from judge_ray.tasks import questions


def audit(config: Config, table: Any = None) -> Run:
    from judge_ray.commands.results import Evidence, analyse, reduce, report  # SciPy and Matplotlib load slowly.

    asked = questions(config.task)
    with drafting(config, "audit", AUDITED) as draft:
        ingested = _ingest(draft, asked, table)
        _score(draft, asked, ingested)
        if draft.record.items_failed < draft.record.items:
            evidence = Evidence.scored_in(draft.out, config.report.by)
            reduction = reduce(draft, evidence)
            analysis = analyse(draft, reduction)
            report(draft, analysis, evidence)
        return draft.commit()


def score(config: Config, table: Any = None) -> Run:
    asked = questions(config.task)
    with drafting(config, "audit", AUDITED) as draft:
        _score(draft, asked, _ingest(draft, asked, table))
        if draft.rounds.rounds or draft.rounds.lost:
            draft.summary.append(draft.rounds.summary(stored.index_of_items(draft.out, ())))
        return draft.commit()


def fill_cache(config: Config, asked: Sequence[Question]) -> str:
    """Asks more than the config states, so nothing is kept but the cache and the log. Returns a summary."""
    with drafting(config, "sweep", ()) as draft:
        _score(draft, asked, _ingest(draft, asked, None))
        draft.writer.drop_attempt()
        return draft.summary[0]


def _ingest(draft: Draft, asked: Sequence[Question], table: Any) -> Ingested:
    draft.read_labels()
    ingested = draft.ingest(draft.input(reads(asked), table))
    draft.add_labels(partial(stored.index_of_items, draft.out, ()))
    return ingested


def _score(draft: Draft, asked: Sequence[Question], ingested: Ingested) -> None:
    job = make_job(draft.config, asked, cluster.gpus_per_actor(draft.config))
    stored.check_reuse(draft.config, job.provenance)
    draft.score(job, ingested)
