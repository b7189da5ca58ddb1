"""What the driver and the whole run cost in `score` and `apply` as the input grows.

python -m benchmarks.scale [--items 20000 200000 2000000] [--commands score apply] [--tokenise]

Items have 2 KB each, four to a document, and lie shuffled in 16 files of JSON Lines. The judge is this module, which
answers at once, as an endpoint would. With `--tokenise` it is the scripted engine, whose only cost is its tokenizer.
"""

import argparse
import json
import random
import shutil
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from judge_ray.judges.token_reader import Reading
from judge_ray.prompts.questions import Prompt
from tests.running import judge_ray, record, start

FILES = 16
TEXT = "a judge reads each response and gives it one score from low to high for how well its parts fit"


class Cost(NamedTuple):
    driver_seconds: float
    all_seconds: float
    driver_mib: float
    written_mib: float


class FreeJudge:
    tokens_computed = 0

    def read(self, prompts: Sequence[Prompt], reasoning_tokens: int) -> list[Reading]:
        return [Reading([-2.0 - (len(each.user) + at) % 3 for at in range(len(each.labels))]) for each in prompts]


def connect(*_: Any) -> FreeJudge:
    return FreeJudge()


def write_items(folder: Path, count: int) -> Path:
    draw = random.Random(0)
    text = " ".join(draw.choices(TEXT.split(), k=300_000))
    folder.mkdir()
    with ExitStack() as stack:
        files = [stack.enter_context((folder / f"{number:02}.jsonl").open("w")) for number in range(FILES)]
        for place, index in enumerate(draw.sample(range(count), count)):
            document, own = index // 4 * 7919 % 1_000_000, index * 104_729 % 1_000_000
            row = {
                "id": f"item {index}",
                "context": f"Article {index // 4}. {text[document : document + 1500]}",
                "response": f"Summary {index}. {text[own : own + 400 + index % 60]}",
            }
            files[place % FILES].write(json.dumps(row) + "\n")
    return folder


def measure(output: Path, *arguments: str) -> Cost:
    """Each process is sampled by itself, as the driver's usage at exit would include Ray's other processes."""
    seconds: dict[int, float] = {}
    written: dict[str, int] = {}
    peak = 0
    with (output.parent / "printed").open("w") as printed:
        process = start(*arguments, f"output={output}", "actors=2", stdout=printed)
    driver = psutil.Process(process.pid)
    while process.poll() is None:
        for each in (driver, *driver.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                seconds[each.pid] = sum(each.cpu_times()[:2])
        with suppress(OSError, KeyError):
            peak = _fields(Path(f"/proc/{driver.pid}/status"))["VmHWM"] << 10
            for thread in Path(f"/proc/{driver.pid}/task").iterdir():
                written[thread.name] = _fields(thread / "io")["write_bytes"]
        time.sleep(0.25)
    if process.returncode:
        raise SystemExit((output.parent / "printed").read_text())
    return Cost(seconds[driver.pid], sum(seconds.values()), peak / 2**20, sum(written.values()) / 2**20)


def _fields(file: Path) -> dict[str, int]:
    lines = (line.replace(":", " ").split() for line in file.read_text().splitlines())
    return {words[0]: int(words[1]) for words in lines if words[1:] and words[1].isdecimal()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--items", type=int, nargs="+", default=[20_000, 200_000, 2_000_000])
    parser.add_argument("--commands", nargs="+", choices=["score", "apply"], default=["score", "apply"])
    parser.add_argument("--tokenise", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        home = Path(scratch)
        judge = ["engine=openai", "engine.module=benchmarks.scale", "judge.main=free", "judge.assistant=null"]
        judge.append("engine.args.base_url=http://127.0.0.1")
        if options.tokenise:
            from tests import scripted

            judge = scripted.judge(home, assistant=False, free=True)
        judge.append("task.ranges=[1-5]")
        engine = [line for line in judge if line.startswith(("engine.module=", "engine.args.base_url="))]
        judge_ray("audit", *judge, f"data.path={write_items(home / 'few', 200)}", f"output={home / 'audit'}")
        for count in options.items:
            data = f"data.path={write_items(home / 'items', count)}"
            for command in options.commands:
                overrides = judge if command == "score" else [f"audit={home / 'audit'}", *engine]
                cost = measure(home / "run", command, *overrides, data)
                run = record(home / "run")
                shares = " and ".join(f"{items / count:.0%}" for items in run["items_by_actor"].values())
                print(
                    f"{command}, {run['items']:,} items: the driver took {cost.driver_seconds:.1f} CPU seconds and "
                    f"{cost.driver_mib:.0f} MiB, and wrote {cost.written_mib:.1f} MiB; all processes took "
                    f"{cost.all_seconds:.0f} CPU seconds; actors did {shares}",
                    flush=True,
                )
                shutil.rmtree(home / "run")
            shutil.rmtree(home / "items")


if __name__ == "__main__":
    main()
