"""What the pipeline around the engine costs. Each argument but `--...` is an override, as for `judge-ray score`.

python -m benchmarks.pipeline --free --copies 10 data.path=... judge=smollm2 judge.assistant=null
    one actor's prompts a second, from file to Parquet, with an engine that costs nothing
python -m benchmarks.pipeline data.path=... judge=smollm2
    a run through Ray, start-up included, against the bare engine on the same tokens
"""

import argparse
import json
import tempfile
import time
from importlib import import_module
from itertools import groupby
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from judge_ray.commands.resolve import resolve
from judge_ray.commands.stages import input_for
from judge_ray.engines.tree import size_of_tree
from judge_ray.prompts import labels as label_tokens
from judge_ray.prompts.questions import TEXT_FIELDS, reads
from judge_ray.scoring.items import documents
from judge_ray.scoring.job import make_job
from judge_ray.scoring.judge import load_tokenizer, texts
from judge_ray.tasks import questions
from tests.running import judge_ray, record


def copied(overrides: list[str], copies: int, path: Path) -> list[str]:
    """Overrides for a file that has each item `copies` times, marked so that no two copies share any text."""
    config = resolve("score", overrides)
    items = pa.concat_tables(input_for(config, reads(questions(config.task)), None).items())
    fields = {name: items[name].to_pylist() for name in TEXT_FIELDS if name in items.column_names}
    marked = {name: [f"{copy}. {text}" for copy in range(copies) for text in each] for name, each in fields.items()}
    pq.write_table(pa.table(marked), path)
    return [*(line for line in overrides if not line.startswith("data.")), f"data.path={path}"]


def bare_rate(overrides: list[str], seconds: float) -> float:
    """Items a second that the loaded engines alone manage, on whole documents that are tokenised beforehand."""
    config = resolve("score", overrides)
    job = make_job(config, questions(config.task), config.cluster.gpus_per_actor or 0)
    items = pa.concat_tables(input_for(config, reads(job.questions), None).items()).sort_by("order")
    by_document = groupby(zip(documents(items), texts(items), strict=True), key=lambda pair: pair[0])
    batches = [[question.ask(*item) for _, item in group for question in job.questions] for _, group in by_document]
    total = 0.0
    for role, model in job.models.items():
        tokenizer = load_tokenizer(job, role)
        labels = {each.labels: label_tokens.resolve(tokenizer, each.prefill, each.labels) for each in job.questions}
        engine = import_module(job.engine).load(model, list(job.models.values()))
        spent, sizes, timed = 0.0, 0, 0
        for batch in batches:
            tokens = tokenizer.encode([tokenizer.layout(each, labels[each.labels].prefill) for each in batch])
            queries = [q for each, ids in zip(batch, tokens, strict=True) for q in labels[each.labels].queries(ids)]
            size = size_of_tree([query.tokens for query in queries])
            sizes += size
            if spent < seconds:
                began = time.perf_counter()
                engine.logprobs(queries)
                spent, timed = spent + time.perf_counter() - began, timed + size
        total += spent * sizes / timed
    return len(items) / total


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("overrides", nargs="+")
    parser.add_argument("--free", action="store_true")
    parser.add_argument("--copies", type=int, default=1)
    parser.add_argument("--bare-seconds", type=float, default=60, help="time each bare engine for this long")
    args = parser.parse_intermixed_args()
    with tempfile.TemporaryDirectory() as scratch:
        home, overrides = Path(scratch), args.overrides
        if args.copies > 1:
            overrides = copied(overrides, args.copies, home / "items.parquet")
        if args.free:
            (home / "free.json").write_text(json.dumps({"free": True}))
            overrides = [*overrides, "engine.module=tests.scripted", f"engine.args.faults={home / 'free.json'}"]
        began = time.perf_counter()
        judge_ray("score", *overrides, "actors=1", f"output={home / 'run'}")
        seconds, run = time.perf_counter() - began, record(home / "run")
    prompts = run["prompts_computed"]
    print(f"Through Ray: {prompts:,} prompts in {seconds:.1f} s, {prompts / seconds:,.1f} a second", flush=True)
    if not args.free:
        rate = bare_rate(overrides, args.bare_seconds)
        print(f"Bare engine: {rate:.3f} items a second. Ray keeps {run['items'] / seconds / rate:.1%} of that.")


if __name__ == "__main__":
    main()
