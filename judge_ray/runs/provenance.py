"""What a table of log-probabilities came from, and so what a calibrator fitted on it is valid for."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Provenance:
    """Empty for another tool's table."""

    judge: dict[str, str] = field(default_factory=dict)
    """By role, the model as `name@revision`."""
    template: str | None = None
    """The audited template's name: the rows of the table whose `prompt` column holds it are the audit's."""
    prompts: dict[str, str] = field(default_factory=dict)
    """By criterion, a digest of everything but the item and the variant that shapes the prompt."""
