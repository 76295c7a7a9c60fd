"""Writing paraphrases, as a run of the graph."""

from posbias.experiments.runs.run import PendingRun
from posbias.experiments.runs.workers import Done, one_by_one, plain_subject
from posbias.journal import Journal
from where_is_answer.paraphrases import write_paraphrases
from where_is_answer.runs.corpora import PARAPHRASES, corpus_of


@one_by_one
def paraphrase(run: PendingRun) -> Done:
    settings = run.settings
    writer = plain_subject(settings.writer, run.compute)
    counts = write_paraphrases(
        corpus_of(settings.data, run.data).documents,
        writer,
        run.folder / PARAPHRASES,
        identity=None,
        count=settings.count,
        max_new_tokens=settings.max_new_tokens,
        seed=run.seed,
        journal=Journal(run.folder / "responses.jsonl"),
    )
    return Done(counts, writer.backend_name)
