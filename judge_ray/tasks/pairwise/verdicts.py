"""Reduces verdicts that the user already has, in both orders, with no probabilities and no model."""

from collections.abc import Mapping

import numpy as np
import pyarrow as pa

from judge_ray.arrays import Floats
from judge_ray.config import Config
from judge_ray.config.task import PAIRWISE
from judge_ray.errors import InputError
from judge_ray.methods.odds import ORDERS
from judge_ray.methods.pair_odds import names
from judge_ray.metrics.intervals import SHARE, Estimate
from judge_ray.metrics.pair_accuracy import accuracy
from judge_ray.prompts.variants import ALL, ARRANGEMENTS
from judge_ray.reduce.criterion_data import FAILED, PROBES
from judge_ray.reduce.item_index import EVERY, ItemIndex, index_items
from judge_ray.reduce.outcome import Cell, Outcome
from judge_ray.reduce.stage import Reduction, check_settings, finish
from judge_ray.report.terminal import figure, paragraph, table
from judge_ray.runs.folder import Folder
from judge_ray.tasks.pairwise.metrics import Figures, Panel, cells, measure_verdicts
from judge_ray.tasks.pairwise.summary import DISCARD, labels_note, unavailable_notes

VERDICTS = ("verdict_ab", "verdict_ba")
COLUMNS = ORDERS["A"]
UNAVAILABLE = {
    **dict.fromkeys(("per_format", "noa", "pride", *PROBES), "calibration needs the labels' probabilities"),
    "instructed": "it needs the judge to be asked again",
}


def reduce_verdicts(items: pa.Table, config: Config, folder: Folder) -> Reduction:
    """`verdict_ab`, where `response_a` was shown first, and `verdict_ba` hold 1 for `a`, 0 for `b`, ½ or null."""
    check_settings(config.method)
    if missing := [name for name in VERDICTS if name not in items.column_names]:
        raise InputError(f"The data lacks {missing}. Name both orders' columns as data.columns.verdict_ab and _ba.")
    if len(config.task.criteria) > 1 or not len(items):
        raise InputError(f"Verdicts need one criterion and some pairs; got {config.task.criteria} and {len(items)}.")
    item_index, notes = index_items(items["id"].combine_chunks(), items, config)
    outcome = _outcome(next(iter(config.task.criteria), "overall"), item_index, _sides(item_index))
    return finish(PAIRWISE, {outcome.criterion: outcome}, [FAILED.empty_table()], notes, [], config, folder)


def _sides(item_index: ItemIndex) -> Floats:
    sides = np.full((len(item_index), len(ARRANGEMENTS)), np.nan)
    for name, column in zip(VERDICTS, COLUMNS, strict=True):
        verdicts = item_index.numbers(name)
        if (strange := ~np.isnan(verdicts) & ~np.isin(verdicts, (0, 0.5, 1))).any():
            row = int(strange.argmax())
            raise InputError(
                f"{name} is {verdicts[row]:g} for id {item_index.ids[row].as_py()!r}. "
                "A verdict is 1 (response_a won), 0 (response_b won), 0.5 (a tie) or empty (unparsable)."
            )
        sides[:, column] = 2 * verdicts - 1
    if np.isnan(sides).all():
        raise InputError("Every verdict is empty. Name the columns as data.columns.verdict_ab and verdict_ba.")
    return sides


def _outcome(criterion: str, item_index: ItemIndex, sides: Floats) -> Outcome:
    orders, human = sides[:, COLUMNS], item_index.human(criterion)
    kept = np.where(orders[:, 0] == orders[:, 1], orders[:, 0], 0.0)
    values = {(name, "raw"): (side + 1) / 2 for name, side in zip(names(COLUMNS), orders.T, strict=True)}
    values |= {(ALL, "raw"): (orders.mean(axis=1) + 1) / 2, (ALL, DISCARD): (kept + 1) / 2}
    metrics: dict[Cell, Estimate] = {}
    for split, rows in item_index.splits.items():
        panel = Panel.of(item_index, human, rows)
        discarding = {(ALL, "tie_rate"): panel.blocks.mean(kept[panel.rows] == 0, SHARE)}
        if panel.has_labels:
            earned = accuracy(kept[panel.labelled], panel.better, panel.labelled_blocks)
            discarding |= panel.counting_ties({(ALL, "accuracy"): earned})
        metrics |= cells(_measure(sides, panel), "raw", split) | cells(discarding, DISCARD, split)
    summary, details = _summary(criterion, len(item_index), metrics), {"unavailable_methods": UNAVAILABLE}
    return Outcome(criterion, item_index, values, metrics, [(DISCARD, "raw")], "raw", None, summary, details)


def _measure(sides: Floats, panel: Panel) -> Figures:
    figures = measure_verdicts(sides, COLUMNS, panel)
    del figures[ALL, "fleiss_kappa_paper"]
    orders, flips = sides[panel.rows][:, COLUMNS], figures[ALL, "flip_rate"]
    figures[ALL, "agreement"] = Estimate(1 - flips.replicates, flips.n, bounds=SHARE)
    figures[ALL, "first_rate"] = panel.blocks.mean((orders == [1, -1]).mean(axis=1), SHARE)
    figures[ALL, "first_margin"] = panel.blocks.mean((np.nan_to_num(orders) * [1, -1]).mean(axis=1))
    figures[ALL, "unparsable_rate"] = panel.blocks.mean(np.isnan(orders).mean(axis=1), SHARE)
    if panel.has_labels:
        right = (sides[panel.labelled][:, COLUMNS] == panel.better[:, None]).all(axis=1)
        figures[ALL, "accuracy"] = figures.pop((ALL, "accuracy_single"))
        figures |= panel.counting_ties({(ALL, "accuracy_both"): panel.labelled_blocks.mean(right, SHARE)})
    return figures


def _summary(criterion: str, pairs: int, metrics: Mapping[Cell, Estimate]) -> str:
    shown = {cell: one for cell, one in metrics.items() if (cell.method, cell.split) == ("raw", EVERY)}
    rows = [[cell.metric, cell.variant, figure(one)] for cell, one in shown.items() if cell.metric != "human_ties"]
    return "\n".join(
        [
            paragraph(f"{criterion}: verdicts on {pairs:,} pairs in both orders, with 95% intervals."),
            table([["metric", "variant", "value"], *sorted(rows)]),
            paragraph(
                labels_note(shown.get(Cell(ALL, "raw", EVERY, "accuracy"))),
                *unavailable_notes(UNAVAILABLE),
                "With no probabilities there is no ICC, bias in log-odds, Brier score or ECE, and nothing to apply.",
            ),
        ]
    )
