"""The kinds of question that a judge can be asked, and which of them a config, a table or a calibrator belongs to."""

from typing import TYPE_CHECKING

from judge_ray.config import Config
from judge_ray.config.method import MethodConfig
from judge_ray.config.task import TaskConfig
from judge_ray.errors import InputError
from judge_ray.methods.policy import Policy
from judge_ray.prompts.questions import Question
from judge_ray.runs.calibrators import load_calibrators
from judge_ray.runs.folder import Folder
from judge_ray.tasks.pairwise import Pairwise
from judge_ray.tasks.pointwise import Pointwise
from judge_ray.tasks.task import Task

if TYPE_CHECKING:
    import pyarrow.dataset as ds

TASKS: list[Task] = [Pointwise(), Pairwise()]


def task_for(kind: str) -> Task:
    for task in TASKS:
        if task.kind == kind:
            return task
    raise InputError(f"There is no task {kind!r}. Choose from {', '.join(f'task={task.kind}' for task in TASKS)}.")


def questions(config: TaskConfig) -> list[Question]:
    return task_for(config.kind).questions(config)


def method_names(task: Task) -> list[str]:
    """The values that `method.use` can have."""
    return [method.name for method in task.reducer.methods]


def check_methods(task: Task, settings: MethodConfig) -> None:
    """Needs no data, so that a command can call it before it loads a model. The defaults need no check."""
    if settings == MethodConfig():
        return
    for method in task.reducer.methods:
        method.configured(settings)
    if settings.use not in (None, *(names := method_names(task))):
        raise InputError(f"There is no method.use={settings.use} for task={task.kind}. Choose from {', '.join(names)}.")


def load_policy(calibrators: Folder, settings: MethodConfig) -> Policy:
    """From an audit's `calibrators/`."""
    saved = load_calibrators(calibrators)
    return task_for(saved[0].kind).reducer.policy(saved, settings)


def task_of_table(logprobs: "ds.Dataset | None", config: Config) -> tuple[Task, list[str]]:
    """The task and the criteria of another tool's log-probabilities, or with None, of the data's own judgments."""
    from judge_ray.reduce.survey import survey

    if logprobs is None:
        for task in TASKS:
            if criteria := task.stored_criteria(config):
                return task, criteria
        raise InputError("The data has no judgments. Name their columns under data.scores, or data.columns.verdict_ab.")
    found = survey(logprobs)
    for task in sorted(TASKS, key=lambda task: task.kind != config.task.kind):
        if all(task.has_variant(variant) for _, _, variant, _ in found.cells):
            return task, found.criteria
    raise InputError("The table mixes the variants of several tasks. Reduce each task's rows apart.")
