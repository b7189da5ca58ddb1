"""`judge-ray COMMAND [overrides]`."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from judge_ray.errors import JudgeRayError, Parser, report_problems, show

COMMANDS = {
    "audit": "score, then reduce",
    "plan": "show a prompt and count the tokens that a run would compute; loads no model",
    "score": "judge the items and write logprobs/",
    "reduce": "turn a run's logprobs/, or logprobs=PATH, into judgments, calibrators and metrics",
    "apply": "judge new items as an audit recommends: audit=DIR data.path=NEW",
    "submit": "send any of the above to a cluster through the Ray Jobs API: submit COMMAND [overrides]",
    "compare": "set finished audits side by side on their common items: compare DIR DIR...",
}
OWN_ARGUMENTS = {"compare": "judge_ray.commands.compare", "submit": "judge_ray.commands.submit"}
"""These modules' `main` parses what follows the command, and returns the exit code."""
EXAMPLES = """examples:
  judge-ray audit experiment=demo
  judge-ray audit data.path=items.csv data.sample=1000 judge=llama_8b_1b task.criteria=[coherence]
  judge-ray audit task=pairwise data.path=pairs.jsonl judge=qwen_14b output=runs/pairs
  judge-ray apply audit=runs/pairs data.path=more.jsonl
  judge-ray reduce -m output=runs/scores method.lam=0.1,0.5

exit codes: 0 success, 1 a failed run, 2 a mistake in the input or config, 3 a failed gate"""


def parser() -> argparse.ArgumentParser:
    listing = "\n".join(f"  {name:8} {purpose}" for name, purpose in COMMANDS.items())
    parser = Parser(
        prog="judge-ray",
        description=f"Audit and debias LLM judges.\n\ncommands:\n{listing}",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND")
    parser.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over comma-separated values")
    parser.add_argument("--config-dir", metavar="DIR", help="a folder of your own config groups")
    parser.add_argument("--cfg", action="store_true", help="print the config, and run nothing")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if argv is None:
        argv = sys.argv[1:]
        _prepare_process()
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    try:
        if argv and argv[0] in OWN_ARGUMENTS:
            return int(import_module(OWN_ARGUMENTS[argv[0]]).main(argv[1:]))
        problems = _run(parser().parse_intermixed_args(argv))
    except JudgeRayError as error:
        problems = [error]
    except OSError as error:
        problems = [JudgeRayError(f"{error}. Finished work is kept, and the same command resumes.")]
    except KeyboardInterrupt as stop:
        print("\nInterrupted. Finished work is kept, and the same command resumes.", file=sys.stderr)
        return 128 + int(stop.args[0] if stop.args else signal.SIGINT)
    return report_problems(problems)


def _prepare_process() -> None:
    """A signal unwinds the run as Ctrl-C does, so that it releases its folder and removes its temporary files."""

    def stop(number: int, _: object) -> None:
        raise KeyboardInterrupt(number)

    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As under `nohup`.
            signal.signal(number, stop)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


def _run(arguments: argparse.Namespace) -> list[JudgeRayError]:
    from judge_ray.commands.execute import execute, resolve_all
    from judge_ray.config.secrets import as_yaml

    points, configs = resolve_all(arguments.command, arguments.overrides, arguments.multirun, arguments.config_dir)
    if arguments.cfg:
        print("---\n".join(map(as_yaml, configs)), end="")
        return []
    runs = execute(arguments.command, points, configs, show)
    return [problem for run in runs for problem in run.problems]
