"""Runs a BERT sentence model on NumPy, which spares the broker PyTorch's gigabyte."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer, Truncation

Array = NDArray[np.float32]

_MAX_TOKENS = 128
_PLAIN_MODULES = {"Transformer", "Pooling", "Normalize"}


class Encoder:
    def __init__(self, model: str) -> None:
        """`model` is a folder or a Hugging Face id, in the layout of sentence-transformers."""
        locate = _locator(model)

        def settings(name: str) -> Any:
            return json.loads(Path(locate(name)).read_bytes())

        config, pooling = settings("config.json"), settings("1_Pooling/config.json")
        if (
            (config.get("model_type"), config.get("hidden_act")) != ("bert", "gelu")
            or config.get("position_embedding_type", "absolute") != "absolute"
            or not (pooling.get("pooling_mode_mean_tokens") or pooling.get("pooling_mode") == "mean")
            or any(step["type"].rpartition(".")[2] not in _PLAIN_MODULES for step in settings("modules.json"))
        ):
            raise ValueError("it is not a plain BERT model with mean pooling")
        self._layers: int = config["num_hidden_layers"]
        self._heads: int = config["num_attention_heads"]
        self._epsilon: float = config["layer_norm_eps"]
        tokenizer = Tokenizer.from_file(locate("tokenizer.json"))
        tokenizer.padding = None
        tokenizer.truncation = Truncation(max_length=min(_MAX_TOKENS, config["max_position_embeddings"]))
        self._tokenizer = tokenizer.compile()
        self._weights: dict[str, Array] = {
            name: tensor.astype(np.float32, copy=False)
            for name, tensor in load_file(locate("model.safetensors")).items()
        }
        # A missing weight should stop the start, and not the first search.
        self.encode([""])

    def encode(self, texts: Sequence[str]) -> list[Array]:
        """A unit vector for each text. Their tokens share one matrix, so none needs padding."""
        tokens = [self._tokenizer.encode(text).ids for text in texts]
        starts = np.cumsum([len(ids) for ids in tokens])[:-1]
        positions = np.concatenate([np.arange(len(ids)) for ids in tokens])
        state = self._normalised(
            "embeddings",
            self._weights["embeddings.word_embeddings.weight"][np.concatenate(tokens)]
            + self._weights["embeddings.position_embeddings.weight"][positions]
            + self._weights["embeddings.token_type_embeddings.weight"][0],
        )
        for layer in (f"encoder.layer.{number}" for number in range(self._layers)):
            projections = (
                np.split(self._linear(f"{layer}.attention.self.{role}", state), starts)
                for role in ("query", "key", "value")
            )
            attended = np.concatenate(list(map(self._attend, *projections)))
            state = self._added(f"{layer}.attention.output", attended, state)
            widened = _gelu(self._linear(f"{layer}.intermediate.dense", state))
            state = self._added(f"{layer}.output", widened, state)
        means = (rows.mean(axis=0) for rows in np.split(state, starts))
        return [mean / np.linalg.norm(mean) for mean in means]

    def similarities(self, text: str, vectors: Sequence[Array]) -> list[float]:
        cosines: list[float] = (np.array(vectors) @ self.encode([text])[0]).tolist()
        return cosines

    def _attend(self, *projections: Array) -> Array:
        query, key, value = (rows.reshape(len(rows), self._heads, -1).swapaxes(0, 1) for rows in projections)
        logits = query @ key.swapaxes(1, 2) * query.shape[-1] ** -0.5
        shares = np.exp(logits - logits.max(axis=-1, keepdims=True))
        mixed: Array = shares / shares.sum(axis=-1, keepdims=True) @ value
        return mixed.swapaxes(0, 1).reshape(projections[0].shape)

    def _added(self, name: str, rows: Array, residual: Array) -> Array:
        return self._normalised(name, self._linear(f"{name}.dense", rows) + residual)

    def _linear(self, name: str, rows: Array) -> Array:
        return rows @ self._weights[f"{name}.weight"].T + self._weights[f"{name}.bias"]

    def _normalised(self, name: str, rows: Array) -> Array:
        centred = rows - rows.mean(axis=-1, keepdims=True)
        scaled: Array = centred / np.sqrt(rows.var(axis=-1, keepdims=True) + self._epsilon)
        return scaled * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]


def _gelu(rows: Array) -> Array:
    """In its tanh form, because NumPy has no erf."""
    result: Array = 0.5 * rows * (1 + np.tanh(0.7978845608 * rows * (1 + 0.044715 * rows * rows)))
    return result


def _locator(model: str) -> Callable[[str], str]:
    folder = Path(model).expanduser()
    if folder.is_dir() or model.startswith(("/", ".", "~")):
        return lambda name: str(folder / name)
    return lambda name: hf_hub_download(model, name)
