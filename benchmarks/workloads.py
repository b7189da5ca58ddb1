"""The engine benchmark's inputs: the product's own prompts over a data set of articles, each with several summaries."""

import random
from collections.abc import Sequence
from dataclasses import dataclass

from judge_ray.config.compose import compose
from judge_ray.data import Need, read_items
from judge_ray.prompts.questions import SWITCHES, Prompt
from judge_ray.prompts.template import inline_templates
from judge_ray.tasks import questions, task_for

TUNING_ARTICLES = 20
"""The engines are tuned on the first articles of a fixed shuffle. Reported figures come from the others."""
CRITERIA = "task.criteria=[coherence,consistency,fluency,relevance]"
SHORT_ITEMS, LONG_ARTICLES, PAIRS, STRIDE = 16, 6, 3, 8

Article = tuple[str, list[str]]
Item = dict[str, str]


@dataclass(frozen=True)
class Workload:
    prompts: list[Prompt]
    timed: Sequence[int]
    """The prompts that are run. Times are scaled from these to all, by tokens."""


def read_articles(overrides: Sequence[str], tuning: bool) -> list[Article]:
    summaries: dict[str, list[str]] = {}
    config = compose(overrides)
    for table in read_items(
        config.data, Need(task_for("pointwise").shape, (), ("context", "response"), (), ()), config.seed
    ):
        for item in table.select(["context", "response"]).to_pylist():
            summaries.setdefault(item["context"], []).append(item["response"])
    articles = sorted(summaries.items())
    random.Random(0).shuffle(articles)
    return articles[:TUNING_ARTICLES] if tuning else articles[TUNING_ARTICLES:]


def workloads(articles: list[Article], repeat: int, whole: bool, side: int) -> dict[str, Workload]:
    """Each repeat begins at another article. The shuffled input is `side` articles by `side` summaries."""
    start = repeat * STRIDE % len(articles)
    articles = articles[start:] + articles[:start]
    text, summaries = articles[0]
    one_article = [{"context": text, "response": summary} for summary in summaries]
    long_text = "\n\n".join(text for text, _ in articles[:LONG_ARTICLES])
    pairs = [{"context": text, "response_a": summaries[n], "response_b": summaries[-1 - n]} for n in range(PAIRS)]
    shuffled = [{"context": text, "response": each} for text, some in articles[:side] for each in some[:side]]
    random.Random(repeat).shuffle(shuffled)
    prompts = {
        "summaries": _ask(one_article, CRITERIA),
        "paper": _ask(one_article, CRITERIA, "task.template=paper"),
        "short": _ask([{"response": some[0]} for _, some in articles[:SHORT_ITEMS]], "task.ranges=[1-5]"),
        "long": _ask([{"context": long_text, "response": summary} for summary in summaries[:2]]),
        "pairs": _ask(pairs, "task=pairwise"),
        "shuffled": _ask(shuffled),
    }
    found = {name: Workload(each, range(len(each))) for name, each in prompts.items()}
    if not whole:
        # In the paper's layout the 16 questions share only an opening. These four have each criterion and range once.
        found["paper"] = Workload(prompts["paper"], [n for n in found["paper"].timed if n % 16 in (0, 5, 10, 15)])
    return found


def _ask(items: list[Item], *overrides: str) -> list[Prompt]:
    """An item's prompts are adjacent, which is the kindest order for a peer's cache."""
    asked = questions(inline_templates(compose(overrides).task, SWITCHES))
    return [question.ask(item, {}) for item in items for question in asked]
