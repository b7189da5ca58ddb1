"""The settings that each command honours, and those that it inherits from an earlier run. Any other is refused."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from judge_ray.config import Config
from judge_ray.config.compose import touches
from judge_ray.config.identity import LATER_LABELS
from judge_ray.config.keys import among, changed
from judge_ray.errors import InputError

JUDGING = ("task", "judge", "engine")
SCORING = (*JUDGING, "data", "seed", "cluster", "actors", "output", "cache", "max_failed", "retry_failed")
REDUCING = ("data", "seed", "method", "report", "gate", "cluster", "output", "max_failed", "allow_mismatch")
SAVED = ("data", "seed", "method", "report", "gate", "max_failed", "allow_mismatch")
SPELLING = ("data.explode", "data.format", "data.encoding", "data.decimal_comma")
HUMAN = (*LATER_LABELS, "data.human", "data.columns.human")


@dataclass(frozen=True)
class Settings:
    honours: tuple[str, ...]
    excepts: tuple[str, ...] = ()
    """Keys within those that it doesn't honour after all."""
    inherits: tuple[str, ...] = ()
    why: str = ""


AUDIT = Settings((*SCORING, *REDUCING), ("data.scores",), why="It asks a judge; `reduce` takes stored results.")
COMMANDS = {
    "audit": AUDIT,
    "plan": AUDIT,  # It shows what the same line would cost as an audit.
    "score": Settings(
        (*SCORING, "method", "report", "allow_mismatch"),  # Saved for the `reduce` that follows.
        AUDIT.excepts,
        why="It only asks the judge; `audit` and `reduce` do the rest.",
    ),
    "reduce": Settings(
        (*REDUCING, "audit"),
        ("data.filter", "data.limit", "data.sample", "data.seed", "data.scores"),
        (*JUDGING, *SAVED, "actors", "cache", "retry_failed"),
        "It works on the answers that the folder holds. For another judge, prompt or choice of rows, run `audit`, "
        "which computes only what is new.",
    ),
    "reduce a table": Settings(
        (*JUDGING, *REDUCING, "logprobs", "audit"),  # The judge and its prompt are saved for `apply`.
        inherits=(*JUDGING, *SAVED, "logprobs"),
        why="It loads no model.",
    ),
    "apply": Settings(
        (*SCORING, "audit", "allow_mismatch", "method.use", "method.range"),
        (*HUMAN, "data.scores", "data.labels", "task.extras"),
        (*JUDGING, *SPELLING, "data.columns", "method", "seed", "max_failed"),
        "It follows the audit's calibrators, and measures nothing. Give that to `reduce` on the audit.",
    ),
}


def refuse_unhonoured(command: str, config: Config, baseline: Config) -> None:
    """`baseline` has the defaults, or what is inherited."""
    settings = COMMANDS[command]
    for key in changed(baseline, config):
        if among(key, settings.excepts) or not among(key, settings.honours):
            raise InputError(f"`{command.split()[0]}` can't honour {key}. {settings.why}")


def refuse_idle(config: Config, baseline: Config, overrides: Sequence[str], more: Iterable[tuple[str, str]]) -> None:
    """Settings that others make idle. A preset may hold one, as it is written for many runs; a command may not."""
    differing = changed(baseline, config)
    for section, why in (*more, *_idle(config)):
        if touches(overrides, section) and any(among(key, [section]) for key in differing):
            raise InputError(f"{section} would have no effect: {why}. Leave it out.")


def _idle(config: Config) -> Iterable[tuple[str, str]]:
    if config.engine.served:
        for key in ("engine.dtype", "engine.batch_tokens", "judge.tensor_parallel"):
            yield key, "the model is served, and the server decides that"
    if not config.judge.assistant:
        for key in ("judge.assistant_revision", "engine.assistant_args"):
            yield key, "there is no judge.assistant"
    if not config.data.human_path:
        yield "data.human_encoding", "there is no data.human_path"
    if not (config.data.path or "").startswith("hf://"):
        for key in ("data.hub_config", "data.hub_split", "data.hub_revision"):
            yield key, "data.path is not a Hugging Face data set"
