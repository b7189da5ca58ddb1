"""`judge-ray submit`: check a command here, send it with its files through the Ray Jobs API, and follow it."""

import argparse
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from judge_ray.commands.execute import execute
from judge_ray.commands.resolve import resolve
from judge_ray.commands.submit.checks import check_run, runtime_environment
from judge_ray.commands.submit.working_dir import WorkingDir, unpack
from judge_ray.config import Config
from judge_ray.config.compose import compose, expand, shown_override
from judge_ray.config.secrets import as_yaml
from judge_ray.errors import InputError, Parser, report_problems, show

COMMANDS = ("audit", "plan", "score", "reduce", "apply")
ENTRY_POINT = "exec python -m judge_ray submit --arrived"
"""The overrides travel in a file, so no shell ever reads them."""
EXAMPLES = """examples:
  judge-ray submit audit --address http://127.0.0.1:8265 data.path=items.csv judge=llama_8b_1b output=s3://bucket/audit
  judge-ray submit apply --detach audit=s3://bucket/audit data.path=s3://bucket/items output=s3://bucket/applied
  judge-ray submit --follow JOB

Inputs with a plain path are sent from this machine. A URI, file:// too, is read on the cluster.
Ray's token comes from RAY_AUTH_TOKEN, RAY_AUTH_TOKEN_PATH or ~/.ray/auth_token. No other key is sent."""


def parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="judge-ray submit",
        description="Run a command on a Ray cluster, show its log, and exit as it does.",
        epilog=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("command", nargs="?", choices=COMMANDS, metavar="COMMAND", help=", ".join(COMMANDS))
    parser.add_argument("overrides", nargs="*", default=[], metavar="KEY=VALUE", help="Hydra overrides")
    parser.add_argument("-m", "--multirun", action="store_true", help="sweep over comma-separated values")
    parser.add_argument("--config-dir", metavar="DIR", help="a folder of your own config groups")
    parser.add_argument("--cfg", action="store_true", help="print the config, and send nothing")
    parser.add_argument("--address", metavar="URL", help="the dashboard; by default cluster.address or RAY_ADDRESS")
    parser.add_argument("--runtime-env", metavar="FILE", help="a Ray runtime environment, such as packages to install")
    parser.add_argument("--detach", "--no-wait", action="store_true", help="print the job's id, and leave it running")
    parser.add_argument("--follow", metavar="JOB", help="come back to a job")
    parser.add_argument("--arrived", action="store_true", help=argparse.SUPPRESS)
    return parser


def main(argv: Sequence[str]) -> int:
    arguments = parser().parse_intermixed_args(argv)
    if arguments.arrived:
        return _run_on_cluster()
    if bool(arguments.command) == bool(arguments.follow):
        raise InputError(f"Name a command ({', '.join(COMMANDS)}), or else a job to come back to with --follow JOB.")
    if arguments.command:
        return _submit(arguments)
    from judge_ray.commands.submit.jobs import Jobs

    return Jobs(_address(arguments.address)).follow(arguments.follow)


def _submit(arguments: argparse.Namespace) -> int:
    command, config_dir = arguments.command, arguments.config_dir
    points = expand(arguments.overrides, arguments.multirun, config_dir)
    configs = [compose(point.overrides, config_dir) for point in points]
    if arguments.cfg:
        print("---\n".join(map(as_yaml, configs)), end="")
        return 0
    address = _address(arguments.address, configs[0])
    environment = runtime_environment(arguments.runtime_env)
    working_dir = WorkingDir(command, config_dir)
    for point, config in zip(points, configs, strict=True):
        working_dir.add(point, config)
        check_run(command, point.overrides, config, config_dir)
    shown = shlex.join(["judge-ray", command, *["-m"] * arguments.multirun, *map(shown_override, arguments.overrides)])
    from judge_ray.commands.submit.jobs import Jobs

    with tempfile.TemporaryDirectory(prefix="judge-ray-") as scratch:
        environment["working_dir"] = str(working_dir.write(Path(scratch, "job.zip")))
        jobs = Jobs(address)
        job = jobs.submit(command, ENTRY_POINT, environment, shown)
    print(f"Submitted {job}.\n{jobs.way_back(job)}", file=sys.stderr, flush=True)
    if arguments.detach:
        print(job)
        return 0
    return jobs.follow(job)


def _run_on_cluster() -> int:
    command, points, config_dir = unpack()
    configs = [resolve(command, point.overrides, config_dir) for point in points]
    return report_problems([problem for run in execute(command, points, configs, show) for problem in run.problems])


def _address(given: str | None, config: Config | None = None) -> str:
    candidates = (
        given,
        config.cluster.address if config else None,
        *map(os.getenv, ("RAY_API_SERVER_ADDRESS", "RAY_ADDRESS")),
    )
    address = next((each for each in candidates if each and each not in ("auto", "local")), None)
    if not address or not re.match(r"https?://|[^/]+/?$", address):
        raise InputError(
            "`submit` needs the address of a cluster's dashboard, such as --address http://127.0.0.1:8265, "
            "or the same in RAY_ADDRESS."
        )
    return (address if "://" in address else f"http://{address}").rstrip("/")
