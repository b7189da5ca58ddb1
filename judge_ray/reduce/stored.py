"""Scores or verdicts that a judge has already given, in the items' own columns, as a source of criteria's data."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from judge_ray.reduce.criterion_data import FAILED, CriterionData, failures
from judge_ray.reduce.item_index import ItemIndex


@dataclass(frozen=True)
class StoredSource:
    columns: Mapping[str, Mapping[str, str]]
    """By criterion and variant."""
    keeps_missing: bool
    """Whether an empty cell is a judgment too, an unparsable one. Otherwise its item is left out."""

    @property
    def criteria(self) -> list[str]:
        return list(self.columns)

    def load(self, criterion: str, item_index: ItemIndex) -> tuple[CriterionData, pa.Table]:
        """The criterion's data, and the items left out of it as (id, reason)."""
        keep, failed = np.ones(len(item_index), dtype=bool), [FAILED.empty_table()]
        for name in () if self.keeps_missing else self.columns[criterion].values():
            missing = keep & np.isnan(item_index.numbers(name))
            failed.append(failures(item_index.ids.filter(missing), f"{name} is missing"))
            keep &= ~missing
        data = CriterionData(criterion, item_index.filter(keep), {}, {}, stored=self.columns[criterion])
        return data, pa.concat_tables(failed)
