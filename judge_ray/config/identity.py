"""Which settings can change a judge's answer to an item. Every setting is in one of the two lists."""

from judge_ray.config import Config
from judge_ray.config.keys import among, leaves, schema
from judge_ray.digest import digest

IDENTITY = (
    *("judge.main", "judge.assistant", "judge.main_revision", "judge.assistant_revision", "judge.chat_kwargs"),
    *("engine.module", "engine.served", "engine.dtype", "engine.args", "engine.main_args", "engine.assistant_args"),
    *("task.kind", "task.criteria", "task.rubrics", "task.template", "task.templates", "task.system", "task.prefill"),
    *("task.ranges", "task.anchors", "task.words", "task.arrangements", "task.labels", "task.tie"),
    *("task.examples", "task.shots", "task.reasoning_tokens"),
)
"""These reach a model's key or a question's, under which the cache keeps answers and for which a calibrator holds."""

NEUTRAL = (
    # Which items there are, and what is made of the answers. The cache knows an item by its text.
    *("data", "seed", "method", "report", "gate", "logprobs", "audit", "allow_mismatch"),
    # Further questions, under keys of their own.
    "task.extras",
    # Whether an item fails.
    *("task.min_label_mass", "engine.context", "max_failed", "retry_failed"),
    # Where the work is done and how fast, which changes a value by rounding at most.
    *("judge.tensor_parallel", "engine.needs_gpu", "engine.batch_tokens", "cluster", "actors", "output", "cache"),
)

SPEED_ARGUMENTS = frozenset(
    {
        *("block_size", "compilation_config", "cpu_offload_gb", "download_dir", "enable_prefix_caching"),
        *("enforce_eager", "gpu_memory_utilization", "kernel_config", "kv_cache_memory_bytes", "max_model_len"),
        *("max_num_batched_tokens", "max_num_seqs", "compile"),
        *("concurrency", "key_variable", "requests_per_minute", "retries", "timeout"),
    }
)
"""Engine arguments that change no result beyond rounding. Any other is part of a model's key."""

LATER_LABELS = ("data.human_path", "data.human_encoding", "data.withdraw_labels")


def is_identity(key: str) -> bool:
    return among(key, IDENTITY) and not (
        key.startswith("engine.") and SPEED_ARGUMENTS.intersection(key.split(".")[2:3])
    )


def work_digest(config: Config, command: str) -> str:
    """The same for two runs that put the same questions about the same rows to the same judge."""
    rows = ("data", "logprobs", "task.extras", *(("method.use", "method.range") if command == "apply" else ()))
    labels = (*LATER_LABELS, "data.human", "data.columns.human", "data.labels", "data.seed")
    settings = {
        key: value
        for key, value in leaves(config).items()
        if (is_identity(key) or among(key, rows))
        and not among(key, (*labels, "data.path"))
        and value != schema().get(key)
    }
    return digest(settings, config.sample_seed if config.data.sample else None)
