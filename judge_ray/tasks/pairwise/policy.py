"""How `apply` judges pairs: one calibrated pass, and the other order only for close calls."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy.special import expit

from judge_ray.arrays import ASSISTANT, MAIN, Bools, Floats, Key, Readings
from judge_ray.config.method import MethodConfig
from judge_ray.errors import InputError
from judge_ray.methods.close_calls import Route, too_close
from judge_ray.methods.odds import PairCalibrator, judged
from judge_ray.methods.pair_odds import Answers, PairOdds, arrangement_names
from judge_ray.prompts.variants import ALL, ARRANGEMENTS, Arrangement
from judge_ray.runs.calibrators import SavedCalibrator, reading
from judge_ray.runs.provenance import Provenance


@dataclass(frozen=True)
class RoutedCalibrator:
    """Everything that one method needs to judge a new pair."""

    calibrator: PairCalibrator
    route: Route

    def to_json(self) -> dict[str, Any]:
        return {
            "curves": self.calibrator.to_json(),
            "contrast": self.calibrator.contrast,
            "passes": arrangement_names(self.route.columns),
            "threshold": self.route.threshold,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Self:
        columns = [ARRANGEMENTS.index(Arrangement.parse(name)) for name in saved["passes"]]
        route = Route(columns, None if saved["threshold"] is None else float(saved["threshold"]))
        calibrator = PairCalibrator.from_json(saved["curves"])
        calibrator.contrast = float(saved["contrast"])
        return cls(calibrator, route)


def shows_a_first(responses_a: Sequence[str], responses_b: Sequence[str]) -> Bools:
    """Which answer the first pass shows first, by a hash of the two texts and not by the column that each came in.

    A file that always has the better answer as `a` then gains nothing from whatever bias is left.
    """
    a, b = (pd.util.hash_array(np.array(texts, dtype=object), categorize=False) for texts in (responses_a, responses_b))
    # The parity depends on both texts, so a baseline answer that is in every pair isn't always on one side.
    first: Bools = (a < b) ^ ((a ^ b) % 2 == 1)
    return first


class PairwisePolicy:
    def __init__(self, calibrators: Sequence[SavedCalibrator], config: MethodConfig) -> None:
        self.provenance: Provenance = calibrators[0].provenance
        self.labels = {variant: labels for saved in calibrators for variant, labels in saved.labels.items()}
        """By variant, the order of the readings' columns."""
        self.routed: dict[str, tuple[str, RoutedCalibrator]] = {}
        """By criterion, the method's name, its calibrator and its route."""
        for saved in calibrators:
            with reading(saved.file_name):
                method, offered = config.use or saved.fitted["applied"], saved.fitted["methods"]
                if method not in offered:
                    raise InputError(
                        f"{saved.criterion}'s audit doesn't allow method.use={method}. Choose from {list(offered)}."
                    )
                self.routed[saved.criterion] = method, RoutedCalibrator.from_json(offered[method])

    def prepare(self, items: pa.Table) -> pa.Table:
        responses = (items[name].fill_null("").to_pylist() for name in ("response_a", "response_b"))
        return items.append_column("a_first", pa.array(shows_a_first(*responses)))

    def wanted(self, readings: Readings, n: int, a_first: Bools | None = None) -> dict[Key, Bools]:
        """Includes prompts that are already known. `a_first` is from `shows_a_first`; without it, `a` opens."""
        a_first = np.ones(n, dtype=bool) if a_first is None else a_first
        wanted = {}
        for criterion, (_, chosen) in self.routed.items():
            passes, route = self._passes(readings, criterion, n), chosen.route
            opens = a_first[:, None] == [ARRANGEMENTS[column].a_first for column in route.columns]
            close = (opens & ~np.isnan(passes.odds) & ~route.settles(passes)).any(axis=1)
            needs = opens | close[:, None] | (route.threshold is None)
            for variant, rows in zip(arrangement_names(route.columns), needs.T, strict=True):
                for role in (MAIN, ASSISTANT) if chosen.calibrator.contrast else (MAIN,):
                    wanted[criterion, variant, role] = rows
        return wanted

    def decide(self, readings: Readings) -> pa.Table:
        """With several criteria, each column's name begins with the criterion's, as in `safety_verdict`."""
        columns: dict[str, pa.Array] = {}
        for criterion in self.routed:
            passes = self._passes(readings, criterion)
            pooled, unknown = passes.pooled(), ~self._finished(passes, criterion)
            side = pa.array(np.nan_to_num(pooled.sides).astype(np.int8) + 1, mask=unknown)
            prefix = f"{criterion}_" if len(self.routed) > 1 else ""
            columns |= {
                f"{prefix}verdict": pa.array(["b", "tie", "a"]).take(side),
                f"{prefix}probability": pa.array(expit(pooled.odds), mask=unknown),
                f"{prefix}too_close": pa.array(too_close(passes), mask=unknown),
                f"{prefix}passes": pa.array((~np.isnan(passes.odds)).sum(axis=1), mask=unknown),
            }
        return pa.table(columns)

    def judgments(self, readings: Readings) -> dict[tuple[str, str, str], Floats]:
        """As in an audit, `all` pools every arrangement that the readings have, and not only the route's."""
        values = {}
        for criterion, (method, chosen) in self.routed.items():
            every, route = self._pair_odds(readings, criterion), chosen.route.columns
            columns = sorted({*route, *judged(every.odds)})
            for variant, column in zip(arrangement_names(columns), columns, strict=True):
                values[criterion, variant, method] = expit(every.odds[:, column])
            pooled = np.where(self._finished(every[:, route], criterion), every.pooled().odds, np.nan)
            values[criterion, ALL, method] = expit(pooled)
        return values

    def _pair_odds(self, readings: Readings, criterion: str, n: int | None = None) -> PairOdds:
        chosen, pairs = self.routed[criterion][1], max(map(len, readings.values()), default=0) if n is None else n
        return Answers.read(readings, criterion, pairs, chosen.calibrator.contrast).pair_odds(chosen.calibrator)

    def _passes(self, readings: Readings, criterion: str, n: int | None = None) -> PairOdds:
        return self._pair_odds(readings, criterion, n)[:, self.routed[criterion][1].route.columns]

    def _finished(self, passes: PairOdds, criterion: str) -> Bools:
        """A close call whose second pass failed gets no verdict."""
        settled = self.routed[criterion][1].route.settles(passes).any(axis=1)
        return np.asarray(settled | ~np.isnan(passes.odds).any(axis=1))
