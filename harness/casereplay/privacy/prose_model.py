"""Runs a BERT model that tags the words which name a person, a place or an organisation.

The model runs on NumPy, because PyTorch would add gigabytes to the extra for the few formulas below.
"""

import json
import os
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open

from casereplay.model.errors import InputError

MODEL_VARIABLE = "CASEREPLAY_PRIVACY_MODEL"
DEFAULT_MODEL = "dslim/bert-base-NER-uncased@301540b48433e31000058882c971ddd7bc726547"
_FILES = ["config.json", "tokenizer_config.json", "vocab.txt", "model.safetensors"]
_HOW_TO_CHOOSE = (
    f"Set {MODEL_VARIABLE} to the name or the folder of a BERT model that tags PER and LOC, such as a copy of "
    f"{DEFAULT_MODEL.partition('@')[0]}. It needs the files {', '.join(_FILES)}."
)
# A word is a run of letters and digits with their accents. Any other visible character is a word of its own, and so is
# a line break after a word, since the model would otherwise read the lines of a form as one phrase.
_WORD = re.compile(r"(?:[^\W_]|[\u0300-\u036f])+|(?<=\w)[ \r]{0,4}\n|\S")
_MOST_PIECES_OF_A_WORD = 12
_LONGEST_PIECE = 20
_WINDOW = 160
"""The most word pieces that the model tags at once."""
_CONTEXT = 8
"""The words on each side of a window that the model reads and does not tag."""

Matrix = NDArray[np.float32]


@dataclass(frozen=True)
class TaggedWord:
    """A word's place in its text, and the probability of each thing that it may name."""

    text: str
    start: int
    end: int
    person: float
    place: float
    organisation: float
    is_in_vocabulary: bool


class WordTagger:
    """A BERT model for token classification, read from a folder in the model hub's layout."""

    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        tokenizer_config = json.loads((folder / "tokenizer_config.json").read_bytes())
        labels = [config["id2label"][str(number)] for number in range(len(config["id2label"]))]
        if config["model_type"] != "bert" or config["hidden_act"] != "gelu" or "I-PER" not in labels:
            raise ValueError("It is not a BERT model that tags PER.")
        self._label_groups = np.array(
            [[label.endswith(group) for group in ("PER", "LOC", "ORG")] for label in labels], dtype=np.float32
        )
        self._layers: int = config["num_hidden_layers"]
        self._heads: int = config["num_attention_heads"]
        self._epsilon: float = config["layer_norm_eps"]
        self._is_uncased: bool = tokenizer_config.get("do_lower_case", True)
        pieces = (folder / "vocab.txt").read_text(encoding="utf-8").split("\n")
        self._vocabulary = {piece: number for number, piece in enumerate(pieces)}
        self._weights: dict[str, Matrix] = {}
        with safe_open(folder / "model.safetensors", framework="numpy") as file:
            for name in list(file.keys()):
                self._weights[name] = file.get_tensor(name).astype(np.float32, copy=False)

    def tag(self, text: str) -> list[TaggedWord]:
        """Tags each word of a text of any length."""
        words = list(_WORD.finditer(text))
        pieces = [self._split(word[0].strip() or ",") for word in words]
        tagged = []
        for window in _windows(pieces):
            ids = [self._vocabulary["[CLS]"]]
            first_piece = {}
            for index in range(max(window.start - _CONTEXT, 0), min(window.stop + _CONTEXT, len(words))):
                first_piece[index] = len(ids)
                ids.extend(pieces[index])
            ids.append(self._vocabulary["[SEP]"])
            probabilities = self._classify(ids) @ self._label_groups
            for index in window:
                person, place, organisation = probabilities[first_piece[index]].tolist()
                word = words[index]
                tagged.append(TaggedWord(word[0], *word.span(), person, place, organisation, len(pieces[index]) == 1))
        return tagged

    def _split(self, word: str) -> list[int]:
        """Splits a word into the longest pieces that the vocabulary has, as WordPiece does."""
        if self._is_uncased:
            letters = unicodedata.normalize("NFD", word.lower())
            word = "".join(letter for letter in letters if not unicodedata.combining(letter))
        ids: list[int] = []
        while word and len(ids) < _MOST_PIECES_OF_A_WORD:
            prefix = "##" if ids else ""
            lengths = range(min(len(word), _LONGEST_PIECE), 0, -1)
            length = next((length for length in lengths if prefix + word[:length] in self._vocabulary), 0)
            if not length:
                break
            ids.append(self._vocabulary[prefix + word[:length]])
            word = word[length:]
        return ids or [self._vocabulary["[UNK]"]]

    def _classify(self, ids: list[int]) -> Matrix:
        """Returns the probability of each label for each word piece."""
        state = self._weights["bert.embeddings.word_embeddings.weight"][ids]
        state += self._weights["bert.embeddings.position_embeddings.weight"][: len(ids)]
        state += self._weights["bert.embeddings.token_type_embeddings.weight"][0]
        state = self._normalise("bert.embeddings", state)
        for number in range(self._layers):
            layer = f"bert.encoder.layer.{number}"
            attended = self._linear(f"{layer}.attention.output.dense", self._attend(layer, state))
            state = self._normalise(f"{layer}.attention.output", state + attended)
            expanded = _gelu(self._linear(f"{layer}.intermediate.dense", state))
            state = self._normalise(f"{layer}.output", state + self._linear(f"{layer}.output.dense", expanded))
        return _softmax(self._linear("classifier", state))

    def _attend(self, layer: str, state: Matrix) -> Matrix:
        def by_head(part: str) -> Matrix:
            projected = self._linear(f"{layer}.attention.self.{part}", state)
            return np.ascontiguousarray(projected.reshape(len(state), self._heads, -1).swapaxes(0, 1))

        queries = by_head("query")
        attention = _softmax(queries @ by_head("key").swapaxes(1, 2) / queries.shape[-1] ** 0.5)
        attended: Matrix = attention @ by_head("value")
        return attended.swapaxes(0, 1).reshape(state.shape)

    def _linear(self, name: str, state: Matrix) -> Matrix:
        return (self._weights[f"{name}.weight"] @ state.T).T + self._weights[f"{name}.bias"]

    def _normalise(self, name: str, state: Matrix) -> Matrix:
        centred = state - state.mean(axis=-1, keepdims=True)
        scaled: Matrix = centred / np.sqrt(centred.var(axis=-1, keepdims=True) + self._epsilon)
        return scaled * self._weights[f"{name}.LayerNorm.weight"] + self._weights[f"{name}.LayerNorm.bias"]


def chosen_tagger() -> WordTagger:
    """Returns the model that the environment names, or else the default one."""
    return _load(os.environ.get(MODEL_VARIABLE) or DEFAULT_MODEL)


@cache
def _load(model: str) -> WordTagger:
    folder = Path(model).expanduser()
    if not folder.is_dir():
        folder = _download(model)
    try:
        return WordTagger(folder)
    except (OSError, ValueError, KeyError, TypeError, SafetensorError) as error:
        raise InputError(f"The model in {folder} cannot be read: {error}", _HOW_TO_CHOOSE) from error


def _download(model: str) -> Path:
    """Fetches `name` or `name@revision` into the hub's cache. A cached revision needs no network."""
    name, _, revision = model.partition("@")
    try:
        paths = [hf_hub_download(name, file, revision=revision or None) for file in _FILES]
    except Exception as error:
        # The hub's client raises the errors of its HTTP library too, and they have no common base.
        raise InputError(
            f"The model {name}, which finds names in free text, is not a folder and could not be fetched from the "
            f"model hub ({type(error).__name__}).",
            _HOW_TO_CHOOSE,
        ) from error
    return Path(paths[0]).parent


def _windows(pieces: list[list[int]]) -> Iterator[range]:
    """Divides the words, given as their pieces, into runs that the model can read at once."""
    start = 0
    size = 0
    for index, word in enumerate(pieces):
        if size + len(word) > _WINDOW:
            yield range(start, index)
            start = index
            size = 0
        size += len(word)
    if size:
        yield range(start, len(pieces))


def _gelu(values: Matrix) -> Matrix:
    """The usual approximation of the Gaussian error linear unit."""
    activated: Matrix = 0.5 * values * (1 + np.tanh(0.7978845608 * values * (1 + 0.044715 * values * values)))
    return activated


def _softmax(scores: Matrix) -> Matrix:
    powers = np.exp(scores - scores.max(axis=-1, keepdims=True))
    shares: Matrix = powers / powers.sum(axis=-1, keepdims=True)
    return shares
