"""Trainings as runs of the graph."""

import shutil
from pathlib import Path

import torch

from posbias.experiments.runs.launching import trained
from posbias.experiments.runs.run import PendingRun
from posbias.experiments.runs.workers import Done, one_by_one
from posbias.models.interface import Source
from posbias.training import ranks
from posbias.training.recipe import MODEL
from where_is_answer.paraphrases import read_paraphrases
from where_is_answer.runs.corpora import PARAPHRASES, corpus_of
from where_is_answer.scratch import save_scratch_model
from where_is_answer.settings import Scratch, Training
from where_is_answer.training import teach, training_samples, wording_of

LOSSES_KEPT = 50


@one_by_one
def train(run: PendingRun) -> Done:
    notes = trained(run, run.settings.recipe, _learn)
    losses = notes["losses"]
    return Done(notes | {"losses": losses[:: -max(1, len(losses) // LOSSES_KEPT)][::-1]})


def _learn(run: PendingRun, device: torch.device) -> None:
    lesson: Training = run.settings
    corpus, work, source = corpus_of(lesson.data, run.data), run.folder / "work", lesson.start
    own = Path(lesson.paraphrases) if isinstance(lesson.paraphrases, str) else None
    paraphrases = read_paraphrases(run.needs[0].folder / PARAPHRASES if run.needs else own)

    if isinstance(source, Scratch):
        if ranks.is_first_rank():
            documents = [*corpus.documents, *paraphrases.documents]
            texts = ["Question: Answer:", *(" ".join((d.title, *d.sentences)) for d in documents)]
            questions = (q for split in corpus.questions.values() for q in split)
            texts += [" ".join((question.text, *question.answers)) for question in questions]
            save_scratch_model(source, texts, run.seed, work / "start")
        ranks.wait_for_all()
        source = Source(model=str(work / "start"))

    wording = wording_of(source, lesson)
    method, seed = lesson.method, run.seed
    teach(
        source,
        training_samples(corpus, wording, method, seed, lesson.swap, paraphrases.documents),
        wording,
        method,
        lesson.recipe,
        work=work / "checkpoints",
        target=run.folder / MODEL,
        seed=seed,
        device=device,
        **paraphrases.notes,
    )
    if ranks.is_first_rank():
        shutil.rmtree(work)
