"""`audit`, the main path, and `score`, its first half."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from judge_ray.commands import stored
from judge_ray.commands.stages import Draft, drafting
from judge_ray.config import Config
from judge_ray.prompts.questions import Question, reads
from judge_ray.runs.record import AUDITED, ERRORS, LOGPROBS
from judge_ray.runs.run import Run
from judge_ray.scoring import cluster
from judge_ray.scoring.job import make_job
from judge_ray.tasks import questions


def audit(config: Config, table: Any = None) -> Run:
    from judge_ray.commands.results import Evidence, write_results

    with drafting(config, "audit", AUDITED) as draft:
        _ingest_and_score(draft, questions(config.task), table)
        if draft.record.items_failed < draft.record.items:
            out = draft.out
            items = partial(stored.index_of_items, out, config.report.by)
            write_results(
                draft, Evidence((out / LOGPROBS).dataset(), items, stored.texts_of_items(out), out.read_table(ERRORS))
            )
        return draft.commit()


def score(config: Config, table: Any = None) -> Run:
    with drafting(config, "audit", AUDITED) as draft:
        _ingest_and_score(draft, questions(config.task), table)
        if draft.rounds.rounds or draft.rounds.lost:
            draft.summary.append(draft.rounds.summary(stored.index_of_items(draft.out, ())))
        return draft.commit()


def fill_cache(config: Config, asked: Sequence[Question]) -> str:
    """Asks more than the config states, so nothing is kept but the cache and the log. Returns a summary."""
    with drafting(config, "sweep", ()) as draft:
        _ingest_and_score(draft, asked, None)
        draft.writer.drop_attempt()
        return draft.summary[0]


def _ingest_and_score(draft: Draft, asked: Sequence[Question], table: Any) -> None:
    config = draft.config
    draft.read_labels()
    ingested = draft.ingest(draft.input(reads(asked), table))
    draft.add_labels(partial(stored.index_of_items, draft.out, ()))
    job = make_job(config, asked, cluster.gpus_per_actor(config))
    stored.check_reuse(config, job.provenance)
    draft.score(job, ingested)
