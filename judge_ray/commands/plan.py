"""`plan`: a run's prompts and what they would cost, with no model."""

from typing import Any

from judge_ray.commands.stages import drafting
from judge_ray.config import Config
from judge_ray.prompts.questions import reads
from judge_ray.runs.run import Run
from judge_ray.scoring.job import make_job
from judge_ray.scoring.plan import describe_plan, make_plan
from judge_ray.tasks import questions


def plan(config: Config, table: Any = None) -> Run:
    asked = questions(config.task)
    with drafting(config, "plan", ["prompts.parquet"]) as draft:
        draft.read_labels()  # They decide which items a sample has.
        job = make_job(config, asked, gpus=0)
        summary = describe_plan(make_plan(job, draft.input(reads(asked), table), draft.out), job)
        draft.writer.commit()
        return Run(config.output or "", draft.writer.record.as_json(), summary)
