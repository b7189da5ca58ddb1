"""judge-ray's engines and what users would otherwise write, each behind the product's tokenizer and reader.

Each lives in a process of its own, so that its CPU time and peak memory are its own.
"""

import resource
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from benchmarks import fair_vllm
from benchmarks.workloads import Workload
from judge_ray.arrays import Floats
from judge_ray.engines import Model, Query, Tokens
from judge_ray.engines.tree import NO_TOKENS, depth_first, shared_length
from judge_ray.judges.token_reader import TokenReader
from judge_ray.prompts.labels import resolve
from judge_ray.prompts.questions import Prompt
from judge_ray.prompts.tokenizer import ChatTokenizer

EMBEDDED, NO_ONEDNN, PADDED = "embedded", "embedded, no oneDNN", "padded transformers"
DEFAULT, BEST = "vLLM, default block", "vLLM, best block"
OURS_SMALL, PLAIN_SMALL = "vllm engine, small cache", "vLLM, small cache"
PROCESS = {PLAIN_SMALL: OURS_SMALL}
"""Where it is not the system's own. The two with a small cache use the very same vLLM."""
CONTEXT = 8192
SMALL_CACHE = 1280
PADDED_BATCH = 8
PADDED_SAMPLE_TOKENS = 3000


class Result(NamedTuple):
    seconds: float
    """Of CPU, scaled to the whole workload, as the tokens are."""
    tokens: float
    ideal: int
    """What a perfect cache of the system's block size would compute."""
    share: float
    """Of the workload's tokens that were run."""
    peak: int
    logprobs: dict[int, Sequence[float]]


class PlainVllm:
    def __init__(self, llm: Any) -> None:
        self._llm, self.context, self.tokens_computed = llm, CONTEXT, 0

    def logprobs(self, queries: Sequence[Query]) -> list[Floats]:
        from vllm import SamplingParams

        outputs = self._llm.generate(
            [{"prompt_token_ids": query.tokens.tolist()} for query in queries],
            [
                SamplingParams(max_tokens=1, temperature=0, logprob_token_ids=list(query.targets), detokenize=False)
                for query in queries
            ],
            use_tqdm=False,
        )
        self.tokens_computed += sum(len(each.prompt_token_ids) - each.num_cached_tokens for each in outputs)
        return [
            np.array([output.outputs[0].logprobs[0][target].logprob for target in query.targets])
            for query, output in zip(queries, outputs, strict=True)
        ]


class Padded:
    """Each prompt whole, in left-padded batches. It is spared the output head at all but the last position."""

    def __init__(self, name: str) -> None:
        from transformers import AutoModelForCausalLM

        self._network = AutoModelForCausalLM.from_pretrained(name, dtype="float32").requires_grad_(False)
        self.context, self.tokens_computed = CONTEXT, 0

    def logprobs(self, queries: Sequence[Query]) -> list[Floats]:
        import torch

        answers = []
        for start in range(0, len(queries), PADDED_BATCH):
            batch = queries[start : start + PADDED_BATCH]
            rows = [torch.from_numpy(query.tokens).long() for query in batch]
            ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True, padding_value=-1, padding_side="left")
            mask = (ids >= 0).long()
            logits = self._network(
                ids.clamp(min=0), mask, (mask.cumsum(1) - 1).clamp(min=0), use_cache=False, logits_to_keep=1
            ).logits
            values = logits[:, -1].log_softmax(1).numpy()
            answers += [row[list(query.targets)] for row, query in zip(values, batch, strict=True)]
            self.tokens_computed += ids.numel()
        return answers


class Host:
    """One process's model, and the systems that run on it."""

    def __init__(self, system: str, name: str) -> None:
        self.tokenizer = ChatTokenizer.load(name, None, {}, False)
        self.llm: Any = None
        self.block: int | None = None
        if system not in (EMBEDDED, NO_ONEDNN):
            fair_vllm.keep_freed_memory()
        if system == PADDED:
            self.engines: dict[str, Any] = {system: Padded(name)}
        elif system in (EMBEDDED, NO_ONEDNN):
            import torch

            from judge_ray.engines import embedded

            torch.backends.mkldnn.enabled = system == EMBEDDED
            self.engines, self.block = {system: embedded.load(Model(name), [])}, 1
        else:
            from judge_ray.engines.vllm import Vllm

            self.llm = fair_vllm.start(_vllm_arguments(system, name))
            self.block = self.llm.llm_engine.vllm_config.cache_config.block_size
            plain = PlainVllm(self.llm)
            self.engines = {OURS_SMALL: Vllm(self.llm), PLAIN_SMALL: plain} if system == OURS_SMALL else {system: plain}

    def run(self, system: str, workload: Workload) -> Result:
        engine, timed = self.engines[system], workload.timed
        tokens = [self._tokens(prompt) for prompt in workload.prompts]
        if system == PADDED:
            timed = timed[len(timed) // 2 :][: max(1, PADDED_SAMPLE_TOKENS // len(tokens[0]))]
        ideal = perfect_cache(tokens, self.block)
        share = perfect_cache([tokens[index] for index in timed], self.block) / ideal
        # This warms the engine up, and leaves the embedded one holding nothing of use.
        engine.logprobs([Query(np.arange(100, 200, dtype=np.int32), (0,))])
        if self.llm:
            self.llm.reset_prefix_cache()
        reader, before, began = TokenReader(self.tokenizer, engine), engine.tokens_computed, fair_vllm.cpu_seconds()
        readings = reader.read([workload.prompts[index] for index in timed], 0)
        seconds = fair_vllm.cpu_seconds() - began
        if errors := [each.error for each in readings if each.error]:
            raise RuntimeError(f"{system}: {errors[0]}")
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        logprobs = {index: reading.logprobs for index, reading in zip(timed, readings, strict=True)}
        return Result(seconds / share, (engine.tokens_computed - before) / share, ideal, share, peak, logprobs)

    def _tokens(self, prompt: Prompt) -> Tokens:
        prefill = resolve(self.tokenizer, prompt.prefill, prompt.labels).prefill
        return self.tokenizer.encode([self.tokenizer.layout(prompt, prefill)])[0]


def perfect_cache(sequences: Sequence[Tokens], block: int | None) -> int:
    """The tokens computed with a cache that shares whole blocks and never forgets; or, with no block, no cache."""
    ordered = [sequences[index] for index in depth_first(sequences)]
    shared = (shared_length(first, second[:-1]) for first, second in pairwise([NO_TOKENS, *ordered]))
    return sum(map(len, ordered)) - (sum(length // block * block for length in shared) if block else 0)


def _vllm_arguments(system: str, name: str) -> dict[str, Any]:
    from judge_ray.engines import memory, vllm

    model = Model(name, context=SMALL_CACHE if system == OURS_SMALL else CONTEXT)
    size = memory.footprint(model)
    ours = vllm.arguments(model, size, [size], None)
    if system == OURS_SMALL:  # vLLM keeps one block for itself.
        return {**ours, "kv_cache_memory_bytes": (SMALL_CACHE + ours["block_size"]) * size.cache_per_token}
    needed_on_a_cpu = ("model", "dtype", "max_model_len", "enforce_eager", "kernel_config", "kv_cache_memory_bytes")
    # The CPU back end takes only multiples of 32.
    block = {"block_size": 32} if system == BEST else {}
    return {**{key: ours[key] for key in needed_on_a_cpu}, "enable_prefix_caching": True, **block}


_host: Host | None = None


def run(system: str, name: str, workload: Workload) -> Result:
    """Called in the system's process, where the model stays loaded."""
    global _host
    _host = _host or Host(PROCESS.get(system, system), name)
    return _host.run(system, workload)
