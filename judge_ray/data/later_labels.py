"""Human labels that came later, in a second file."""

from collections.abc import Iterable, Set
from dataclasses import replace

from judge_ray.config.data import DataConfig
from judge_ray.data.labels import LabelParser
from judge_ray.data.layout import Need, find_human, known_paths, mapped_fields
from judge_ray.data.sources import open_path
from judge_ray.data.survey import Survey
from judge_ray.data.values import name, text
from judge_ray.errors import InputError

ESCALATED, ID_PREFIX = "escalated", "id:"
"""The column that marks a row of `to_label.csv`. It repeats the id behind a prefix, which no spreadsheet alters."""


class LaterLabels:
    """Held whole: people label far fewer rows than a judge does."""

    def __init__(self, data: DataConfig, need: Need, known: Set[str]) -> None:
        self.by_criterion: dict[str, dict[str, float]] = {}
        self.escalated: dict[str, dict[str, float]] = {}
        """Likewise, labels of pairs that were picked for being close calls, and so are no random sample."""
        self.unmatched: dict[str, str] = {}
        """By labelled id that no item has had yet, its place."""
        self.survey = Survey("")
        if data.human_path and need.criteria:
            self._load(data.human_path, data, need, known)

    def _load(self, path: str, data: DataConfig, need: Need, known: Set[str]) -> None:
        source = open_path(path, replace(data, encoding=data.human_encoding or data.encoding), {*known, ESCALATED})
        survey = self.survey = Survey.of(source, known_paths(data, need))
        id_column = survey.first(mapped_fields(data).get("id")) or survey.require("id", "on which labels are joined")
        columns = find_human(data, need, survey)
        if not columns:
            advice = "Name the column of labels with data.columns.human=COLUMN, or data.human.CRITERION=COLUMN."
            survey.require("human", "and none is named after a criterion", advice)
        labels = LabelParser(data, need.kind)
        for batch in source:
            marks = [mark if mark and mark.startswith(ID_PREFIX) else "" for mark in batch.read(ESCALATED, text)]
            ids = [mark[len(ID_PREFIX) :] or id for mark, id in zip(marks, batch.read(id_column, name), strict=True)]
            for criterion, column in columns.items():
                self.by_criterion.setdefault(criterion, {})
                for index, (id, label) in enumerate(zip(ids, labels.read(batch, column), strict=True)):
                    if label is None:
                        continue
                    if id is None:
                        raise InputError(f"{batch.where(index)}: this label has no id. Give it its item's id.")
                    held = (self.escalated if marks[index] else self.by_criterion).setdefault(criterion, {})
                    if held.setdefault(id, label) != label:
                        raise InputError(
                            f"{batch.where(index)}: the id {id!r} has another label at {self.unmatched[id]}. "
                            "Keep one row for each item."
                        )
                    self.unmatched.setdefault(id, batch.where(index))

    def match(self, ids: Iterable[str | None]) -> None:
        if self.unmatched:
            for id in ids:
                self.unmatched.pop(id or "", None)

    def check_matched(self) -> None:
        for id, place in self.unmatched.items():
            raise InputError(
                f"{place}: no item has the id {id!r} ({len(self.unmatched):,} such ids in all). Correct or delete "
                "those rows. A spreadsheet turns an id like 007 into 7 unless its column is imported as text."
            )
