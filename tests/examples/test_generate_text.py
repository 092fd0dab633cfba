import json
import runpy
from pathlib import Path

import numpy as np
import pytest
import scipy.special
from scipy import special
from tokenizers import Tokenizer

import yuloh

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "generate_text.py"))
PROMPT = "The old sailor looked at the"


def stored_arrays(path):
    raw = np.memmap(path, np.uint8, "r")
    start = 8 + int(raw[:8].view("<u8")[0])
    return {
        key.removeprefix("transformer."): raw[start:][slice(*entry["data_offsets"])]
        .view("<f4")
        .reshape(entry["shape"])
        for key, entry in json.loads(bytes(raw[8:start])).items()
        if key != "__metadata__"
    }


def reference_logits(folder, ids):
    """GPT-2 in NumPy, over all the tokens at once and with no cache."""
    config = json.loads((folder / "config.json").read_text())
    weights = stored_arrays(folder / "model.safetensors")

    def dense(x, name):
        return x @ weights[f"{name}.weight"] + weights[f"{name}.bias"]

    def norm(x, name):
        unit = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return unit * weights[f"{name}.weight"] + weights[f"{name}.bias"]

    x = np.float64(weights["wte.weight"][ids] + weights["wpe.weight"][: len(ids)])
    for block in (f"h.{index}" for index in range(config["n_layer"])):
        packed = dense(norm(x, f"{block}.ln_1"), f"{block}.attn.c_attn")
        q, k, v = packed.reshape(len(ids), 3, config["n_head"], -1).transpose(1, 2, 0, 3)
        scores = np.where(np.tri(len(ids)), q @ k.mT / np.sqrt(q.shape[-1]), -np.inf)
        x += dense(np.hstack(special.softmax(scores, -1) @ v), f"{block}.attn.c_proj")
        h = dense(norm(x, f"{block}.ln_2"), f"{block}.mlp.c_fc")
        h = h * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3))) / 2
        x += dense(h, f"{block}.mlp.c_proj")
    return np.float32(norm(x, "ln_f")) @ weights["wte.weight"].T


@pytest.fixture(scope="module")
def folder():
    return EXAMPLE["find"]("distilbert/distilgpt2")


def test_cached_logits_and_greedy_text_match_the_reference(folder, capsys):
    model = EXAMPLE["load"](folder)
    tokenizer = Tokenizer.from_file(folder / "tokenizer.json").compile()
    prompt = list(tokenizer.encode(PROMPT).ids)
    ids = [*prompt, *EXAMPLE["generate"](model, prompt, 3)]
    expected = reference_logits(folder, ids)
    assert ids[len(prompt) :] == expected[len(prompt) - 1 : -1].argmax(1).tolist()

    caches, found = [], []
    for piece in [prompt, *([token] for token in ids[len(prompt) :])]:
        with yuloh.no_grad():
            logits, caches = model(yuloh.to_tensor([piece]), caches)
        found.append(logits.numpy()[0])
    np.testing.assert_allclose(np.vstack(found), expected, rtol=0, atol=1e-3)

    with pytest.raises(ValueError, match="exceed the model's 1024 positions"):
        next(EXAMPLE["generate"](model, prompt, 1024))
    EXAMPLE["main"]([PROMPT, "--model", str(folder), "--tokens", "3", "--temperature", "1e-4"])
    assert capsys.readouterr().out == tokenizer.decode(ids) + "\n"


def test_packed_weights_give_nearly_the_reference_probabilities(folder):
    model = EXAMPLE["load"](folder)
    EXAMPLE["pack"](model)
    ids = list(Tokenizer.from_file(folder / "tokenizer.json").compile().encode(PROMPT).ids)
    with yuloh.no_grad():
        logits = model(yuloh.to_tensor([ids]))[0].numpy()[0]
    found, expected = (scipy.special.softmax(x, 1) for x in (logits, reference_logits(folder, ids)))
    assert scipy.special.rel_entr(expected, found).sum(1).mean() < 0.05


def test_a_folder_without_the_files_is_named(tmp_path, capsys):
    with pytest.raises(SystemExit):
        EXAMPLE["main"]([PROMPT, "--model", str(tmp_path)])
    assert "has no config.json and no model.safetensors" in capsys.readouterr().err
