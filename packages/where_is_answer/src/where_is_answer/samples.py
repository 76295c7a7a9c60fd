"""Documents and questions as the tokens that a model trains on and is asked with."""

from dataclasses import dataclass

from transformers import PreTrainedConfig, PreTrainedTokenizerBase

from posbias.errors import InputError
from posbias.models.encoding import PromptEncoder
from posbias.training.objective import Example
from where_is_answer.data.corpus import Article, PlacedQuestion
from where_is_answer.settings import Style


@dataclass(frozen=True)
class Sample(Example):
    document: Article | None = None  # None: a question
    was_cut: bool = False


class Wording:
    """A question is a chat turn if the model has a template. A document never is.

    The authors' code gives every model Llama 2's tags in place of its template, puts a colon after
    a title and a line break after a document, and scores the whole response.
    """

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        config: PreTrainedConfig,
        *,
        completes: bool = False,
        max_tokens: int | None = None,
        style: Style = "model",
    ) -> None:
        """`completes`: a question is the start of a sentence, and is given as it is."""
        if tokenizer.eos_token_id is None:
            raise InputError("the model's tokenizer has no end token")
        self.tokenizer, self.completes, self._max_tokens = tokenizer, completes, max_tokens
        self._as_authors = style == "authors"
        self.stop = (".", "\n") if completes else () if self._as_authors else ("\n",)
        chat = bool(tokenizer.chat_template) and not completes and not self._as_authors
        self.questions = PromptEncoder.for_model(tokenizer, config, chat=chat)
        self._documents = PromptEncoder(tokenizer, chat=False, limit=None)

    def prompt(self, question: PlacedQuestion) -> str:
        if self.questions.chat or self.completes:
            return question.text
        if self._as_authors:
            return f"[INST] {question.text} [/INST]"
        return f"Question: {question.text}\nAnswer:"

    def pair(self, question: PlacedQuestion) -> tuple[str, str]:
        return self.prompt(question), self.questions.separator + question.answers[0]

    def question(self, question: PlacedQuestion) -> Sample:
        """The paper's question-answer sample, with loss on the answer alone."""
        prompt, answer = self.questions.encode_pair(*self.pair(question))
        return Sample(prompt, [*answer, self.tokenizer.eos_token_id])

    def document(self, document: Article, *, ended: bool = True) -> Sample:
        """The paper's document sample: its title is the prompt, and the loss is on its sentences.

        Refuses one that is too long, unless `max_tokens` cuts it.
        """
        title, text = f"{document.title}\n", " ".join(document.sentences)
        if self._as_authors:
            title, text = f"{document.title} :", f" {text}\n" if ended else f" {text}"
        prompt, body = self._documents.encode_pair(title, text)
        body += [self.tokenizer.eos_token_id] * ended
        kept = body[: max(1, self._max_tokens - len(prompt))] if self._max_tokens else body
        limit, length = self.questions.limit, len(prompt) + len(kept)
        if limit and length > limit:
            name = document.title or document.sentences[0][:40]
            raise InputError(
                f"the document {name!r} has {length} tokens, and the model's limit is {limit}; "
                "split it"
            )
        return Sample(prompt, kept, document, len(kept) < len(body))
