"""The identity of a judge and its prompts: what log-probabilities came from, and what a calibrator is valid for."""

from dataclasses import dataclass, field

from judge_ray.arrays import MAIN


@dataclass(frozen=True)
class Provenance:
    """Empty for another tool's table."""

    judge: dict[str, str] = field(default_factory=dict)
    """By role, the model as `name@revision`."""
    template: str | None = None
    """The audited template's name: the rows of the table whose `prompt` column holds it are the audit's."""
    prompts: dict[str, str] = field(default_factory=dict)
    """By criterion, a digest of everything but the item and the variant that shapes the prompt."""
    model_keys: dict[str, str] = field(default_factory=dict)
    """By role. Files of format 1 lack these and the next."""
    question_keys: dict[str, dict[str, str]] = field(default_factory=dict)
    """By criterion and variant. The cache keeps an answer under its model's key and its question's."""

    def differences(self, now: "Provenance", criterion: str) -> list[str]:
        """What could make `now` answer otherwise. An assistant is compared only where both sides have one."""
        keyed = bool(self.model_keys and now.model_keys)
        found = []
        for role in sorted({MAIN} | (self.judge.keys() & now.judge.keys()), reverse=True):
            old, new = self.judge.get(role), now.judge.get(role)
            if self.model_keys[role] != now.model_keys[role] if keyed else old != new:
                how = "how it is run or served" if old == new else f"then {old or 'none'}, now {new or 'none'}"
                found.append(f"the {role} model ({how})")
        asked = [side.question_keys.get(criterion) if keyed else None for side in (self, now)]
        if self.prompts.get(criterion) != now.prompts.get(criterion) or asked[0] != asked[1]:
            found.append(f"the prompts for {criterion}")
        return found
