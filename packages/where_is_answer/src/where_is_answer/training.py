"""A corpus to samples, and those to a trained model."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from posbias.models.interface import Source
from posbias.models.loading import load_config, load_tokenizer
from posbias.training.fine_tuning import fine_tune
from posbias.training.recipe import Recipe
from posbias.training.rehearsal import Rehearsal, Rehearsing
from where_is_answer.data.corpus import Article, Corpus
from where_is_answer.recipes import Memorising, balanced
from where_is_answer.samples import Sample, Wording
from where_is_answer.settings import Regularisers, Training


def wording_of(source: Source, lesson: Training) -> Wording:
    """`source` is the start of that training, or the model that it has made."""
    tokenizer = load_tokenizer(source.model, source.revision)
    config = load_config(source.model, source.revision)
    completes = lesson.data.completes
    return Wording(
        tokenizer, config, completes=completes, max_tokens=lesson.max_tokens, style=lesson.wording
    )


def training_samples(
    corpus: Corpus,
    wording: Wording,
    method: Regularisers,
    seed: int,
    swap: int = 1,
    paraphrases: Sequence[Article] = (),
) -> list[Sample]:
    """As in the authors' code, a step draws evenly from documents and questions together."""
    documents = [*(document.swapped(swap) for document in corpus.documents), *paraphrases]
    questions = corpus.questions["train"]
    if method.balanced:
        questions = balanced(questions, np.random.default_rng(seed))
    return [*map(wording.document, documents), *map(wording.question, questions)]


def teach(
    source: Source,
    samples: list[Sample],
    wording: Wording,
    method: Regularisers,
    recipe: Recipe,
    *,
    work: Path,
    target: Path,
    seed: int,
    device: torch.device,
    rehearsals: Sequence[Rehearsal] = (),
    **notes: object,
) -> None:
    """Every rank calls this, and it resumes from `work`. The paper rehearses nothing."""
    documents = sum(sample.document is not None for sample in samples)
    notes |= {"documents": documents, "questions": len(samples) - documents}
    notes |= {"documents_cut": sum(sample.was_cut for sample in samples)}
    memorising = Memorising(method, wording)
    rehearsing = Rehearsing(memorising, rehearsals)
    if rehearsals:
        notes |= {"rehearsals": len(rehearsals)}
    fine_tune(
        source,
        rehearsing if rehearsals else memorising,
        rehearsing.among(samples) if rehearsals else samples,
        recipe,
        work=work,
        target=target,
        device=device,
        seed=seed,
        notes=notes,
    )
