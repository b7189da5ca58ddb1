"""A scripted judge, for planted biases and faults: an engine, and a tiny model folder to stand behind it.

It reads each response's quality from a mark such as `q=0.73`. Faults come from a JSON file, so that they can change
between runs without changing the keys of the work:

    sleep       seconds for each query
    poison      text that kills the process
    nan         text that gets no finite answer
    excess      text that gets probabilities which add up to more than 1
    oom_above   the most queries in a call that doesn't run out of memory
    log         a file that gets a line for each load and each call
    write       [n, what]: this process's nth write goes wrong, as in tests/sabotage.py
    free        answer at no cost, without reading the prompt
    tree        count the tokens of each call's prefix tree, as the real engines do
"""

import json
import os
import random
import re
import sys
import time
import zlib
from pathlib import Path

import numpy as np
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

from judge_ray.engines.tree import size_of_tree
from tests.sabotage import sabotage

CHAT = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
TEMPLATES = Path(__file__).parents[1] / "judge_ray" / "prompts" / "templates"

if "RAY_RAYLET_PID" in os.environ and "torch" not in sys.modules:
    # An actor with this judge needs only tokenizers, and starts in a third of the time if transformers finds no torch.
    sys.modules["torch"] = None
    from transformers import AutoTokenizer  # noqa: F401

    del sys.modules["torch"]


def make_model(folder, chat=CHAT, note=""):
    """A folder with a byte-level tokenizer and a Llama config, and no weights. Another `note` is another revision."""
    folder.mkdir(parents=True, exist_ok=True)
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Digits(individual_digits=True), pre_tokenizers.ByteLevel(add_prefix_space=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=700,
        special_tokens=["<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    texts = [file.read_text() for file in sorted(TEMPLATES.rglob("*.jinja"))]
    tokenizer.train_from_iterator([*texts, *["Answer: A", "Answer: B"] * 50], trainer)
    tokenizer.save(str(folder / "tokenizer.json"))
    settings = {"tokenizer_class": "PreTrainedTokenizerFast", "eos_token": "<|im_end|>", "chat_template": chat}
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    shape = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 2, "num_attention_heads": 4}
    (folder / "config.json").write_text(json.dumps({"model_type": "llama", "vocab_size": 700, "note": note, **shape}))
    return folder


def judge(folder, assistant=True, **faults):
    """Overrides for a scripted judge kept in `folder`. Call it again to change the faults."""
    for role in ("main", "assistant"):
        if not (folder / role / "config.json").exists():
            make_model(folder / role, note=role)
    (folder / "faults.json").write_text(json.dumps(faults, default=str))
    return [
        "engine.module=tests.scripted",
        f"engine.args.faults={folder / 'faults.json'}",
        f"judge.main={folder / 'main'}",
        f"judge.assistant={folder / 'assistant' if assistant else 'null'}",
    ]


def summaries(count, per_document=4, seed=0):
    draw = random.Random(seed)
    for index in range(count):
        quality = draw.random()
        yield {
            "id": f"s{seed}-{index}",
            "context": f"Article {seed}-{index // per_document}.",
            "response": f"Summary {index}, q={quality:.2f}",
            "system": f"system {index % 4}",
            "coherence": min(5, max(1, round(1 + 4 * quality + draw.gauss(0, 0.5)))),
        }


def pairs(count, seed=0):
    draw = random.Random(seed)
    for index in range(count):
        a, b = draw.random(), draw.random()
        yield {
            "id": f"p{seed}-{index}",
            "instruction": f"Question {seed}-{index}?",
            "response_a": f"One answer, q={a:.2f}",
            "response_b": f"Another answer, q={b:.2f}",
            "human": "a" if a - b + draw.gauss(0, 0.1) > 0 else "b",
        }


def write_jsonl(path, rows):
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)
    return path


def load(model, pair):
    return Scripted(model, model == pair[0])


class Scripted:
    """The main model sees quality. Both models are pulled towards the score 4, the label A and the first place."""

    def __init__(self, model, is_main):
        self.context = model.context or 4096
        self.tokens_computed = 0
        self.role = "main" if is_main else "assistant"
        self.faults = json.loads(Path(model.args["faults"]).read_text()) if "faults" in model.args else {}
        if not self.faults.get("free"):
            self.tokenizer = Tokenizer.from_file(f"{model.name}/tokenizer.json")
        if "write" in self.faults and is_main:
            sabotage(*self.faults["write"], driver=int(Path(self.faults["log"]).with_name("driver").read_text()))
        self.log("load", 0)

    def log(self, event, count):
        if "log" in self.faults:
            line = {"event": event, "role": self.role, "count": count, "pid": os.getpid(), "time": time.time()}
            with Path(self.faults["log"]).open("a") as file:
                file.write(json.dumps(line) + "\n")

    def logprobs(self, queries):
        if len(queries) > self.faults.get("oom_above", len(queries)):
            raise MemoryError
        tokens = [query.tokens for query in queries]
        self.tokens_computed += size_of_tree(tokens) if self.faults.get("tree") else sum(map(len, tokens))
        if self.faults.get("free"):
            return [np.full(len(query.targets), -3.0) for query in queries]
        time.sleep(self.faults.get("sleep", 0) * len(queries))
        answers = [self.answer(self.tokenizer.decode(query.tokens.tolist()), query.targets) for query in queries]
        self.log("call", len(queries))
        return answers

    def generate(self, prompts, limit):
        return [self.tokenizer.encode("It has 4 errors.\nScore: 2").ids[:limit] for _ in prompts]

    def answer(self, text, targets):
        if self.faults.get("poison", "\0") in text:
            os._exit(1)
        if self.faults.get("nan", "\0") in text:
            return np.full(len(targets), np.nan)
        if self.faults.get("excess", "\0") in text:
            return np.full(len(targets), -0.5)
        noise = random.Random(zlib.crc32(text.encode())).gauss(0, 0.2)
        sight = 1.0 if self.role == "main" else 0.1
        words = [self.tokenizer.decode([target]).strip() for target in targets]
        if len(shown := re.findall(r"Response (\w+):\n(?:.*?q=(\d\.\d+))?", text)) > 1:
            merit = {label: 6 * sight * float(quality or 0.5) for label, quality in shown}
            merit[shown[-2][0]] += 0.8 + noise
            logits = np.array([merit.get(word, -3) + 0.5 * (word == "A") for word in words])
        else:
            quality = float((re.findall(r"q=(\d\.\d+)", text) or [0.5])[-1])
            scores = np.array([int(word) if word.isdigit() else place for place, word in enumerate(words)])
            place = (scores - scores.min()) / max(np.ptp(scores), 1)
            logits = -12 * sight * (place - quality - noise / 4) ** 2 - 0.3 * (scores - 4) ** 2
        return logits - np.logaddexp.reduce(logits) - 0.02
