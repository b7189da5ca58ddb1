"""What a run would compute, found with tokenizers only."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from judge_ray.engines import Tokens
from judge_ray.engines.memory import flops_per_token
from judge_ray.engines.tree import NO_TOKENS, size_of_tree
from judge_ray.prompts.labels import resolve
from judge_ray.prompts.questions import Prompt, Question
from judge_ray.prompts.tokenizer import ChatTokenizer
from judge_ray.runs.folder import Folder
from judge_ray.scoring.input import Input
from judge_ray.scoring.job import Job
from judge_ray.scoring.judge import load_tokenizer, render, texts

PROMPTS = pa.schema(
    {
        **dict.fromkeys(("id", "criterion", "variant", "role", "prompt"), pa.string()),
        "text": pa.large_string(),
        "token_ids": pa.large_list(pa.int32()),
    }
)
SAMPLE_PROMPTS = 50_000
SAMPLE_BYTES = 128 << 20
LAYOUT_SAMPLE_PROMPTS = 2_000
GPU_FLOPS = 400e12
"""A round figure for one current data-centre GPU in bfloat16, not a measurement."""
RULE = "-" * 100


@dataclass
class Cost:
    """Of one model, over the sampled items."""

    whole: int
    shared: int
    longest: int


@dataclass
class Plan:
    items: int
    sampled: int = 0
    example: str = ""
    costs: dict[str, Cost] = field(default_factory=dict)
    saving: float = 0.0
    """The share of tokens saved if the lines that differ between an item's prompts came last."""
    unreadable: Counter[str] = field(default_factory=Counter)

    def scaled(self, count: int) -> int:
        return round(count * self.items / self.sampled)


def make_plan(job: Job, given: Input, folder: Folder) -> Plan:
    """Writes `prompts.parquet`. Items are ordered by a hash of their document, so the first are a fair sample."""
    count, items = _first(given.items(), len(job.questions))
    plan = Plan(count, len(items), unreadable=Counter(items["error"].drop_null().to_pylist()))
    items = items.filter(items["error"].is_null())
    asked = []
    for index, (item, probe) in enumerate(zip(texts(items), items["probe"].to_pylist(), strict=True)):
        for question in job.questions:
            if not probe or question.prompt == job.questions[0].prompt:
                prompt = render(question, item)
                if isinstance(prompt, Prompt):
                    asked.append((index, question, prompt))
                else:
                    plan.unreadable[prompt.error or ""] += 1
    with folder.table_writer("prompts.parquet", PROMPTS) as writer:
        for role in job.models if asked else ():
            name = job.models[role].args.get("tokenizer")
            if job.served and not name:  # Its tokens are the server's business.
                shown = ["\n\n".join(filter(None, [prompt.system, prompt.user])) for *_, prompt in asked]
                writer.write_table(_rows(items, asked, role, shown, [NO_TOKENS] * len(shown)))
                plan.example = plan.example or shown[0]
                continue
            tokenizer = load_tokenizer(job, role, name)
            labels = {q.labels: resolve(tokenizer, q.prefill, q.labels) for q in job.questions}
            layouts = [tokenizer.layout(prompt, labels[prompt.labels].prefill) for *_, prompt in asked]
            tokens = tokenizer.encode(layouts)
            queries = [
                q.tokens
                for (*_, prompt), ids in zip(asked, tokens, strict=True)
                for q in labels[prompt.labels].queries(ids)
            ]
            plan.costs[role] = Cost(sum(map(len, tokens)), size_of_tree(queries), max(map(len, queries)))
            shown = [tokenizer.text(layout) for layout in layouts]
            writer.write_table(_rows(items, asked, role, shown, tokens))
            if not plan.example:
                plan.example = shown[0]
                plan.saving = _saving(
                    tokenizer, [(index, prompt) for index, _, prompt in asked[:LAYOUT_SAMPLE_PROMPTS]]
                )
    return plan


def _first(tables: Iterable[pa.Table], questions: int) -> tuple[int, pa.Table]:
    """The number of items, and as many of the first by `order` as a sample may have."""
    count = size = 0
    held: list[pa.Table] = []
    for table in tables:
        count, size = count + len(table), size + table.nbytes
        most = max(1, min(SAMPLE_PROMPTS, SAMPLE_BYTES * count // size) // questions)
        held.append(table)
        if sum(map(len, held)) > 2 * most:
            held = [pa.concat_tables(held).sort_by("order")[: most + most // 4]]
    return count, pa.concat_tables(held).sort_by("order")[:most].sort_by("row")


def _rows(
    items: pa.Table, asked: list[tuple[int, Question, Prompt]], role: str, shown: list[str], tokens: list[Tokens]
) -> pa.Table:
    item = np.array([index for index, *_ in asked])
    offsets = np.cumsum([0, *map(len, tokens)])
    columns = [
        items["id"].take(item),
        [question.criterion for _, question, _ in asked],
        [question.variant for _, question, _ in asked],
        pa.repeat(role, len(asked)),
        pc.coalesce(items["probe"].take(item), pa.array([question.prompt for _, question, _ in asked])),
        shown,
        pa.LargeListArray.from_arrays(offsets, np.concatenate(tokens)),
    ]
    return pa.table(columns, schema=PROMPTS)


def _saving(tokenizer: ChatTokenizer, asked: list[tuple[int, Prompt]]) -> float:
    uses = Counter((item, line) for item, prompt in asked for line in set(prompt.user.splitlines()))

    def moved() -> Iterator[Prompt]:
        for item, prompt in asked:
            ranked = sorted((-uses[item, line], at, line) for at, line in enumerate(prompt.user.splitlines()))
            yield prompt._replace(user="\n".join(line for *_, line in ranked))

    def size(prompts: Iterable[Prompt]) -> int:
        return size_of_tree(tokenizer.encode([tokenizer.layout(prompt, prompt.prefill) for prompt in prompts]))

    return 1 - size(moved()) / size(prompt for _, prompt in asked)


def describe_plan(plan: Plan, job: Job) -> str:
    about = "about " if plan.sampled < plan.items else ""
    lines = [
        "The first prompt, as the main model reads it:",
        *(RULE, plan.example, RULE),
        f"{plan.items:,} items × {len(job.questions):,} = {plan.items * len(job.questions):,} prompts for each model.",
    ]
    if about:
        lines.append(f"The estimates below, and prompts.parquet, are for a sample of {plan.sampled:,} items.")
    for role, cost in plan.costs.items():
        tokens = plan.scaled(cost.shared)
        lines.append(
            f"{role} ({job.models[role].name}): {about}{tokens:,} tokens with shared text computed once, "
            f"{plan.scaled(cost.whole):,} without; the longest prompt has {cost.longest:,}."
        )
    if plan.costs and not job.served:
        flops = sum(plan.scaled(cost.shared) * flops_per_token(job.models[role]) for role, cost in plan.costs.items())
        hours = flops / GPU_FLOPS / 3600
        amount = f"{hours:,.2f}" if hours >= 0.01 else "under 0.01"
        lines.append(
            f"That is {amount} GPU-hours, at an assumed {GPU_FLOPS / 1e12:.0f} TFLOP/s, once the models have loaded."
        )
    if limit := job.questions[0].reasoning_tokens:
        lines.append(f"The main model also writes up to {limit:,} tokens for each prompt, which both models then read.")
    if plan.saving >= 0.05:
        lines.append(
            f"Moving the lines that differ between an item's prompts to the end would save {plan.saving:.0%} of "
            "the tokens. That is another prompt, and may be another judge, so it is not done for you."
        )
    lines += [f"{count:,} can't be judged: {reason}." for reason, count in plan.unreadable.most_common(3)]
    return "\n".join(lines)
