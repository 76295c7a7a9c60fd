"""`where-is-answer paraphrase`"""

from posbias.cli.options import column_pairs
from posbias.cli.resolving import inputs_of, subject_of
from posbias.errors import InputError
from posbias.journal import Journal
from posbias.output_folder import check_inputs_stay
from where_is_answer.cli import ParaphraseOptions
from where_is_answer.data.readers import read_documents
from where_is_answer.paraphrases import write_paraphrases


def paraphrase_file(options: ParaphraseOptions) -> str:
    """Returns a summary for the terminal."""
    out = options.out
    responses = out.with_name(f"{out.name}.responses")
    check_inputs_stay(inputs_of(options), [out, responses])
    documents = read_documents(options.documents, column_pairs(options.column))
    if out.exists() and not responses.exists():
        raise InputError(f"{out}: exists, and was not written by this command; change --out")
    writer = subject_of(options)
    counts = write_paraphrases(
        documents,
        writer,
        out,
        identity=writer.answerer,
        journal=Journal(responses),
        count=options.count,
        max_new_tokens=options.max_new_tokens,
        seed=options.seed,
    )
    return (
        f"{counts['written']} model-written paraphrases are in {out}; their facts are unchecked. "
        f"{counts['empty']} responses were empty, and {counts['cut']} ran out of tokens."
    )
