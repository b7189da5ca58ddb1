"""All that differs between tasks."""

from typing import TYPE_CHECKING, Protocol

from judge_ray.config import Config
from judge_ray.config.method import MethodConfig
from judge_ray.config.task import TaskConfig
from judge_ray.data.layout import ItemShape
from judge_ray.prompts.questions import Question

if TYPE_CHECKING:
    from judge_ray.analyses.analyst import Analyst
    from judge_ray.reduce.reducer import Reducer
    from judge_ray.report.page import Presenter


class Task(Protocol):
    """Its parts for the later stages load SciPy and Matplotlib, so they are imported only when asked for."""

    kind: str
    """As in `task.kind`, and the name of its folder of templates."""
    shape: ItemShape
    settings: tuple[str, ...]
    """The config's keys, or groups of keys, that only this task reads."""
    stored_fields: tuple[str, ...]
    """Those that must hold the judgments if `reduce` is given nothing but a file. Empty if that can't be."""

    def questions(self, config: TaskConfig) -> list[Question]:
        """Refuses bad settings under `task`, and templates that don't suit it."""

    def check(self, config: TaskConfig, settings: MethodConfig) -> None:
        """Refuses settings under `method` that don't go with what the judge is asked."""

    def label_spellings(self, config: TaskConfig) -> dict[str, float]:
        """What `data.labels` is, unless the user gives it."""

    def has_variant(self, name: str) -> bool:
        """Whether a table's variant is spelt as this task's are."""

    def stored_criteria(self, config: Config) -> list[str]:
        """Those for which `data` names judgments that this task can reduce."""

    @property
    def reducer(self) -> "Reducer": ...

    @property
    def analyst(self) -> "Analyst": ...

    @property
    def presenter(self) -> "Presenter": ...
