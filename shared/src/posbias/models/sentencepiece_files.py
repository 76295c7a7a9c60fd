"""A tokenizer that comes only as SentencePiece's `tokenizer.model`."""

import json
from pathlib import Path
from typing import Any

from sentencepiece import SentencePieceProcessor
from tokenizers import Tokenizer
from transformers.tokenization_utils_base import generate_merges


def was_converted(tokenizer: Any) -> bool:
    file = Path(getattr(tokenizer, "vocab_file", None) or "")
    return (
        file.suffix == ".model"
        and hasattr(tokenizer, "backend_tokenizer")
        and not file.with_name("tokenizer.json").exists()
    )


def order_merges_by_score(tokenizer: Any) -> None:
    """transformers orders them by id, which splits the words after a double space wrongly."""
    state = json.loads(tokenizer.backend_tokenizer.to_str())
    if state["model"]["type"] != "BPE":
        return
    try:
        pieces = SentencePieceProcessor(model_file=tokenizer.vocab_file)
    except (OSError, RuntimeError):  # tiktoken's files have the same name
        return
    vocab = state["model"]["vocab"]
    scores = {piece: pieces.get_score(n) for piece, n in vocab.items() if n < len(pieces)}
    state["model"]["merges"] = generate_merges(vocab, scores)
    tokenizer.backend_tokenizer.model = Tokenizer.from_str(json.dumps(state)).model
