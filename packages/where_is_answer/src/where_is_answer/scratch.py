"""A small Llama with random weights and word-level tokens. The paper has no such model."""

from collections.abc import Iterable
from pathlib import Path

import transformers
from tokenizers import Tokenizer, models, pre_tokenizers, processors

from posbias.models.tiny import BOS, EOS, tiny_model
from where_is_answer.settings import Scratch

UNKNOWN = "<unk>"
HEAD_SIZE = 32


def save_scratch_model(shape: Scratch, texts: Iterable[str], seed: int, folder: Path) -> None:
    """As an ordinary folder, so that it takes the same path as any other model."""
    splitter = pre_tokenizers.Whitespace()
    words = sorted({word for text in texts for word, _ in splitter.pre_tokenize_str(text)})
    vocabulary = {word: n for n, word in enumerate([BOS, EOS, UNKNOWN, *words])}
    tokenizer = Tokenizer(models.WordLevel(vocabulary, unk_token=UNKNOWN))
    tokenizer.pre_tokenizer = splitter
    tokenizer.post_processor = processors.TemplateProcessing(f"{BOS} $A", special_tokens=[(BOS, 0)])
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=BOS, eos_token=EOS, unk_token=UNKNOWN
    ).save_pretrained(folder)

    transformers.logging.disable_progress_bar()
    tiny_model(
        f"llama:{shape.layers}",
        seed=seed,
        vocab_size=len(vocabulary),
        hidden_size=shape.width,
        intermediate_size=2 * shape.width,
        num_attention_heads=shape.width // HEAD_SIZE,
        num_key_value_heads=shape.width // HEAD_SIZE,
        head_dim=HEAD_SIZE,
        initializer_range=0.02,
    ).save_pretrained(folder)
