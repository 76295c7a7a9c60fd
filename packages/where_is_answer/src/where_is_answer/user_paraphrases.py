"""`where-is-answer paraphrase`"""

from typing import Any

from posbias.cli.resolving import subject_of
from posbias.errors import InputError
from posbias.journal import Journal
from posbias.output_folder import check_inputs_stay
from where_is_answer.data.readers import read_documents
from where_is_answer.paraphrases import write_paraphrases


def paraphrase_file(given: dict[str, Any]) -> str:
    """`given` holds the command's options. Returns a summary for the terminal."""
    out = given["out"]
    responses = out.with_name(f"{out.name}.responses")
    check_inputs_stay(given, [out, responses])
    documents = read_documents(given["documents"], given["columns"])
    if out.exists() and not responses.exists():
        raise InputError(f"{out}: exists, and was not written by this command; change --out")
    writer = subject_of(given)
    chat = not writer.has_weights or bool(writer.tokenizer.chat_template)
    with writer.open_on_demand(chat=chat) as opened:
        counts = write_paraphrases(
            documents,
            opened,
            out,
            writer=writer.source.model,
            identity=writer.answerer,
            journal=Journal(responses),
            **{name: given[name] for name in ("count", "max_new_tokens", "seed")},
        )
    return (
        f"{counts['written']} model-written paraphrases are in {out}; their facts are unchecked. "
        f"{counts['empty']} responses were empty, and {counts['cut']} ran out of tokens."
    )
