"""An endpoint's settings, which can be checked with no client loaded."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from judge_ray.engines import Model
from judge_ray.errors import InputError


@dataclass(frozen=True)
class Endpoint:
    """What `engine.args` may hold. The first two have their defaults in the engine's preset."""

    base_url: Annotated[str, Field(pattern="^https?://")]
    concurrency: Annotated[int, Field(ge=1)]
    key_variable: str = "OPENAI_API_KEY"
    api: Literal["auto", "vllm", "chat"] = "auto"
    tokenizer: str | None = None
    top_logprobs: Annotated[int, Field(ge=1)] = 20
    extra_body: dict[str, Any] | None = None
    requests_per_minute: Annotated[float, Field(gt=0)] | None = None
    retries: Annotated[int, Field(ge=0)] = 5
    timeout: Annotated[float, Field(gt=0)] = 120.0

    @classmethod
    def of(cls, model: Model) -> "Endpoint":
        endpoint = check_arguments(model.args)
        if endpoint.concurrency < model.copies:
            raise InputError(f"engine.args.concurrency must be {model.copies} or more: one for each actor.")
        return endpoint


def check_arguments(arguments: Mapping[str, Any]) -> Endpoint:
    """No message quotes a value, or a name that is not a plain word: either could be a key."""
    names = [field.name for field in fields(Endpoint)]
    for name in arguments.keys() - names:
        named = name if re.fullmatch(r"[a-z_]+", name) else "of that name"
        raise InputError(f"engine=openai has no argument {named}. It takes {', '.join(names)}.")
    try:
        return TypeAdapter(Endpoint).validate_python(arguments)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"engine.args.{first['loc'][0]}: {first['msg']}.") from None
