"""The `transformers` engine: prompts share a forward pass over their prefix tree, so no token is computed twice."""

import logging
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from transformers import AttentionInterface, AutoModelForCausalLM, GenerationConfig

from judge_ray.arrays import Floats
from judge_ray.engines import Model, Query, Tokens, memory
from judge_ray.engines.attention import GatheredAttention, Slice, TreeAttention, attend, upload
from judge_ray.engines.flex import FlexAttention
from judge_ray.engines.linear import Float32Head, use_onednn
from judge_ray.engines.tree import NO_TOKENS, Tree, grow
from judge_ray.errors import InputError

TREE_MODELS = (
    *("gemma", "gemma2", "gemma3_text", "granite", "llama", "mistral", "mixtral"),
    *("olmo2", "phi3", "qwen2", "qwen3", "qwen3_moe", "smollm3"),
)
"""Architectures in which tokens meet only in attention. Any other runs one prompt at a time."""
MIN_BATCH_TOKENS = 128
GENERATION_BATCH = 16
HEAD_ROWS = 512
"""The most tokens whose logits are in memory at once."""
WORKSPACE = memory.GIB
"""For each model. A pass that needs more is split."""
MAX_DISAGREEMENT = 0.25
"""As a share of how much prompts' answers differ. Rounding to bfloat16 stays well below it, and a wrong mask above."""

AttentionInterface.register("prefix_tree", attend)
_DEVICE_LOCK = threading.Lock()
log = logging.getLogger(__name__)


def load(model: Model, pair: Sequence[Model]) -> "Embedded":
    if model.tensor_parallel > 1:
        raise InputError("judge.tensor_parallel above 1 needs engine=vllm.")
    if model.gpus:
        card = int(torch.cuda.get_device_properties(0).total_memory * min(model.gpus, 1))
        memory.cache_tokens([memory.footprint(each) for each in pair], card, gpus=1, workspace=WORKSPACE)
    options = dict(model.args)
    compiled = options.pop("compile", bool(model.gpus))
    try:
        network = AutoModelForCausalLM.from_pretrained(
            model.name, revision=model.revision, dtype=model.dtype, **options
        )
    except TypeError as error:
        raise InputError(f"transformers can't load {model.name} with engine.args {sorted(options)}: {error}") from error
    network = network.to("cuda" if model.gpus else "cpu")
    return Embedded(network, memory.context_of(network.config, model), model.batch_tokens, compiled)


def can_branch(config: Any) -> bool:
    # These two kinds of rotary embedding depend on the longest position in the pass.
    rope = str(getattr(config, "rope_parameters", ""))
    return config.model_type in TREE_MODELS and "dynamic" not in rope and "longrope" not in rope


class Embedded:
    def __init__(self, network: Any, context: int, batch_tokens: int | None = None, compiled: bool = False) -> None:
        self.context = context
        self.tokens_computed = 0
        self._network = network.eval().requires_grad_(False)
        self._device: torch.device = network.device
        self._batch_tokens = batch_tokens or (1024 if self._device.type == "cpu" else 8192)
        self._path = NO_TOKENS
        self._attention: TreeAttention | None = None
        if type(network.get_output_embeddings()) is torch.nn.Linear:
            network.set_output_embeddings(Float32Head(network.get_output_embeddings()))
        if not can_branch(network.config):
            log.warning("This %s model can't share prefixes, so it reads each prompt whole.", network.config.model_type)
            return
        network.set_attn_implementation("prefix_tree")
        if not (compiled and self._compile()):
            self._attention = GatheredAttention(self._device, network.dtype)
            use_onednn(network.model)

    @property
    def compiled(self) -> bool:
        return isinstance(self._attention, FlexAttention)

    def logprobs(self, queries: Sequence[Query]) -> list[Floats]:
        width = max(len(query.targets) for query in queries)
        targets = np.array([query.targets + (0,) * (width - len(query.targets)) for query in queries])
        # The host waits for the device only here, by when another thread may be queueing its own passes.
        values = self._queue([query.tokens for query in queries], targets).cpu().numpy().astype(np.float64)
        return [row[: len(query.targets)] for row, query in zip(values, queries, strict=True)]

    def generate(self, prompts: Sequence[Tokens], limit: int) -> list[list[int]]:
        stops = np.atleast_1d(self._network.generation_config.eos_token_id or []).tolist()
        # A fresh config, as the checkpoint's own may sample or penalise repeats.
        greedy = GenerationConfig(
            max_new_tokens=limit, do_sample=False, repetition_penalty=1.0, eos_token_id=stops or None, pad_token_id=0
        )
        step = GENERATION_BATCH if self._attention else 1
        order = sorted(range(len(prompts)), key=lambda index: len(prompts[index]))
        replies: list[list[int]] = [[] for _ in prompts]
        with self._running(), self._plain_attention():
            for start in range(0, len(order), step):
                batch = order[start : start + step]
                longest = len(prompts[batch[-1]])
                padded = np.stack(
                    [np.pad(prompts[i], (longest - len(prompts[i]), 0), constant_values=-1) for i in batch]
                )
                ids = self._on_device(padded)
                output = self._network.generate(
                    ids.clamp(min=0), attention_mask=(ids >= 0).long(), generation_config=greedy
                )
                for index, reply in zip(batch, output[:, longest:].tolist(), strict=True):
                    replies[index] = reply[: next((at for at, token in enumerate(reply) if token in stops), limit)]
                    self.tokens_computed += len(prompts[index]) + len(replies[index])
        return replies

    def _compile(self) -> bool:
        """Compiled kernels differ from one GPU and driver to the next, so they are used only once seen to agree."""
        draw = np.random.default_rng(0)
        stem, *branches = draw.integers(self._network.config.vocab_size, size=(9, 300), dtype=np.int32)
        # All end alike, so their answers differ only by what attention brings.
        probes = [np.r_[stem[: 40 * fork], branch[:50], stem[-1]] for fork, branch in enumerate(branches)]
        targets = np.tile(stem, (len(probes), 1))
        try:
            with self._running(), self._plain_attention():
                plain = self._one_at_a_time(probes, targets)
            self._attention = FlexAttention(self._network)
            fast = torch.cat([self._queue(probes[half], targets[half]) for half in (slice(4), slice(4, None))])
            error = float((fast - plain).abs().mean() / (plain - plain.mean(dim=0)).abs().mean())
            if not error <= MAX_DISAGREEMENT:
                raise ArithmeticError(f"It is off by {error:.0%} of the difference between prompts.")
        except Exception:
            log.exception("The compiled path failed its check, so the slower uncompiled one runs in its place.")
            return False
        finally:
            self._path, self.tokens_computed = NO_TOKENS, 0
        return True

    def _queue(self, sequences: list[Tokens], targets: NDArray[np.integer]) -> Tensor:
        while True:
            try:
                with self._running():
                    if self._attention:
                        return self._over_tree(self._attention, sequences, targets)
                    return self._one_at_a_time(sequences, targets)
            except MemoryError:
                if not self._attention or self._batch_tokens <= MIN_BATCH_TOKENS:
                    raise
                self._batch_tokens //= 2
                log.warning("Out of memory. A forward pass now takes %d tokens.", self._batch_tokens)

    def _over_tree(self, attention: TreeAttention, sequences: list[Tokens], targets: NDArray[np.integer]) -> Tensor:
        tree, size = grow(sequences, self._path), self._batch_tokens
        self._path = NO_TOKENS  # What the attention holds is of no use if a pass fails.
        order = np.argsort(tree.last, kind="stable")
        last = tree.last[order]
        held, outputs = np.arange(tree.known), []
        for new in np.array_split(np.arange(tree.known, len(tree)), -(-(len(tree) - tree.known) // size)):
            nodes = np.concatenate([held, new])
            part = _slice(tree, nodes, len(held))
            padding = (0, attention.begin(part, size) - len(new))
            hidden = self._network.model(
                input_ids=self._on_device(np.pad(tree.tokens[new], padding))[None],
                position_ids=self._on_device(np.pad(tree.depth[new], padding))[None],
                use_cache=False,
                tree=attention,
            ).last_hidden_state[0]
            first, stop = np.searchsorted(last, [new[0], new[-1] + 1])
            for start in range(first, stop, HEAD_ROWS):
                reads = slice(start, min(start + HEAD_ROWS, stop))
                logits = self._logits(hidden[self._on_device(last[reads] - new[0])])
                outputs.append(_normalised(logits, self._on_device(targets[order[reads]])))
            held = nodes[part.keep]
            self.tokens_computed += len(new)
        self._path = tree.tokens[held]
        return torch.cat(outputs)[self._on_device(np.argsort(order))]

    def _logits(self, hidden: Tensor) -> Tensor:
        """As the models of `TREE_MODELS` end their own forward pass."""
        logits: Tensor = self._network.lm_head(hidden)
        if scaling := getattr(self._network.config, "logits_scaling", None):
            logits /= scaling
        if cap := getattr(self._network.config, "final_logit_softcapping", None):
            logits.div_(cap).tanh_().mul_(cap)
        return logits

    def _one_at_a_time(self, sequences: list[Tokens], targets: NDArray[np.integer]) -> Tensor:
        outputs = []
        for tokens, wanted in zip(sequences, targets, strict=True):
            logits = self._network(self._on_device(tokens)[None], use_cache=False, logits_to_keep=1).logits
            outputs.append(_normalised(logits[:, -1].float(), self._on_device(wanted)[None]))
            self.tokens_computed += len(tokens)
        return torch.cat(outputs)

    def _on_device(self, array: NDArray[Any]) -> Tensor:
        return upload(array.astype(np.int64), self._device)

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            with _DEVICE_LOCK, torch.inference_mode():
                yield
        except RuntimeError as error:
            # Only the GPU's allocator has an error class of its own.
            if isinstance(error, torch.OutOfMemoryError) or "can't allocate memory" in str(error):
                raise MemoryError(str(error)) from None
            raise

    @contextmanager
    def _plain_attention(self) -> Iterator[None]:
        if not can_branch(self._network.config):
            yield
            return
        capped = getattr(self._network.config, "attn_logit_softcapping", None)
        self._network.set_attn_implementation("eager" if capped else "sdpa")
        try:
            yield
        finally:
            self._network.set_attn_implementation("prefix_tree")


def _slice(tree: Tree, nodes: NDArray[np.int64], held: int) -> Slice:
    end = tree.end[nodes]
    # After the last pass the path to the last node is held, for the next call.
    keep = np.flatnonzero(end >= min(nodes[-1] + 2, len(tree)))
    return Slice(held, tree.depth[nodes], np.searchsorted(nodes, end), keep)


def _normalised(logits: Tensor, targets: Tensor) -> Tensor:
    return logits.gather(1, targets) - logits.logsumexp(1, keepdim=True)
