"""Continue a text with GPT-2, keeping the keys and values of earlier tokens in a cache.

    pip install "yuloh[examples]"
    python examples/generate_text.py "The old sailor said" --temperature 0.8 --seed 1

The model comes from Hugging Face, or from a folder with the same three files.
"""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TypeAlias, TypedDict

from huggingface_hub import snapshot_download
from tokenizers import Tokenizer

import yuloh
from yuloh import Tensor, nn
from yuloh.nn import functional as F

FILES = ["config.json", "model.safetensors", "tokenizer.json"]
Cache: TypeAlias = nn.MultiHeadAttention.Cache


class Config(TypedDict):
    model_type: str
    vocab_size: int
    n_positions: int
    n_embd: int
    n_head: int
    n_layer: int
    layer_norm_epsilon: float
    eos_token_id: int


class Block(nn.Layer):
    def __init__(self, config: Config) -> None:
        super().__init__()
        width, epsilon = config["n_embd"], config["layer_norm_epsilon"]
        self.ln_1 = nn.LayerNorm(width, epsilon)
        self.attn = nn.MultiHeadAttention(width, config["n_head"])
        self.ln_2 = nn.LayerNorm(width, epsilon)
        self.c_fc = nn.Linear(width, 4 * width)
        self.c_proj = nn.Linear(4 * width, width)

    def forward(self, x: Tensor, mask: Tensor, cache: Cache | None) -> tuple[Tensor, Cache]:
        cache = self.attn.gen_cache(x) if cache is None else cache
        mixed, longer = self.attn(self.ln_1(x), attn_mask=mask, cache=cache)
        x = x + mixed
        return x + self.c_proj(F.gelu(self.c_fc(self.ln_2(x)), approximate=True)), longer


class GPT2(nn.Layer):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.wte = nn.Embedding(config["vocab_size"], config["n_embd"])
        self.wpe = nn.Embedding(config["n_positions"], config["n_embd"])
        self.h = nn.LayerList(Block(config) for _ in range(config["n_layer"]))
        self.ln_f = nn.LayerNorm(config["n_embd"], config["layer_norm_epsilon"])
        self.head: nn.Layer | None = None  # the embeddings serve, unless they are packed

    def forward(self, ids: Tensor, caches: Sequence[Cache] = ()) -> tuple[Tensor, list[Cache]]:
        """Return the logits of the token after each of `ids`, which follow those in `caches`."""
        start = caches[0].k.shape[2] if caches else 0
        everywhere = yuloh.arange(start + ids.shape[1])
        here = everywhere[start:]
        mask = everywhere <= here.unsqueeze(1)
        x, longer = self.wte(ids) + self.wpe(here), []
        for index, block in enumerate(self.h):
            x, cache = block(x, mask, caches[index] if caches else None)
            longer.append(cache)
        x = self.ln_f(x)
        return x @ self.wte.weight.T if self.head is None else self.head(x), longer


def renamed(saved: dict[str, Tensor]) -> Iterator[tuple[str, Tensor]]:
    """Turn the keys of Hugging Face's checkpoint into those of `GPT2`."""
    for key, values in saved.items():
        key = key.removeprefix("transformer.").replace("mlp.", "")
        if ".c_attn." in key:
            for role, part in zip("qkv", values.chunk(3, -1), strict=True):
                yield key.replace("c_attn", f"{role}_proj"), part
        elif not key.endswith((".attn.bias", ".attn.masked_bias", "lm_head.weight")):
            yield key.replace("attn.c_proj", "attn.out_proj"), values


def find(model: str) -> Path:
    """Return the folder of `model`, which is downloaded unless it names one."""
    folder = Path(model)
    if not folder.is_dir():
        folder = Path(snapshot_download(model, allow_patterns=FILES))
    if absent := [name for name in FILES if not (folder / name).is_file()]:
        raise ValueError(f"{model} has no {' and no '.join(absent)}")
    return folder


def load(folder: Path) -> GPT2:
    config: Config = json.loads((folder / "config.json").read_bytes())
    if config.get("model_type") != "gpt2":
        raise ValueError(f"{folder} holds a {config.get('model_type')} model, not GPT-2")
    with yuloh.LazyGuard():  # random first weights would only be thrown away
        model = GPT2(config)
    saved = yuloh.load(folder / "model.safetensors")
    missing, unexpected = model.set_state_dict(dict(renamed(saved)))
    if missing or unexpected:
        raise ValueError(f"the weights do not fit: {missing} are missing, {unexpected} unexpected")
    model.eval()
    return model


def pack(model: GPT2) -> None:
    """Keep the weights of every product in 8 bits. Decoding waits mostly for their memory."""
    nn.quant.quantize_linears(model)
    model.head = nn.quant.WeightOnlyLinear(model.wte.weight.T)


def generate(
    model: GPT2, prompt: Sequence[int], count: int, temperature: float = 0, top_k: int = 40
) -> Iterator[int]:
    """Yield up to `count` more tokens: the likeliest, or drawn at a `temperature` above 0."""
    end, room = model.config["eos_token_id"], model.config["n_positions"]
    new = list(prompt) or [end]
    if len(new) + count > room:
        raise ValueError(f"{len(new)} tokens and {count} more exceed the model's {room} positions")
    caches: list[Cache] = []
    for _ in range(count):
        with yuloh.no_grad():
            logits, caches = model(yuloh.to_tensor([new]), caches)
        scores, tokens = logits[0, -1].topk(min(top_k, logits.shape[-1]))
        choice = int(yuloh.multinomial(F.softmax(scores / temperature))) if temperature else 0
        new = [int(tokens[choice])]
        if new[0] == end:
            return
        yield new[0]


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Continue a text with GPT-2.")
    parser.add_argument("prompt")
    parser.add_argument("--model", default="distilbert/distilgpt2", help="a name or a folder")
    parser.add_argument("--tokens", type=int, default=40, help="how many to add at most")
    parser.add_argument("--temperature", type=float, default=0, help="0 takes the likeliest")
    parser.add_argument("--top-k", type=int, default=40, help="how many of the best to draw from")
    parser.add_argument("--seed", type=int)
    parser.add_argument("--int8", action="store_true", help="use 8-bit weights, which is faster")
    options = parser.parse_args(arguments)
    if options.temperature < 0 or options.top_k < 1:
        parser.error("--temperature must be at least 0, and --top-k at least 1")
    if options.seed is not None:
        yuloh.seed(options.seed)
    try:
        folder = find(options.model)
        model = load(folder)
        if options.int8:
            pack(model)
        tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
        prompt = list(tokenizer.encode(options.prompt).ids)
        print(options.prompt, end="", flush=True)
        stream = tokenizer.decode_stream()  # one character may take several tokens
        for token in generate(model, prompt, options.tokens, options.temperature, options.top_k):
            print(stream.step(token) or "", end="", flush=True)
        print()
    except (OSError, ValueError) as error:
        parser.exit(1, f"\n{error}\n")


if __name__ == "__main__":
    main()
