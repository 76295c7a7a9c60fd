"""Answer under several orders of the items, and take the commonest answer.

After permutation self-consistency (Tang et al., arXiv 2310.07712).
"""

from dataclasses import replace
from math import factorial
from random import Random

from pydantic import Field

from posbias.cures.cure import Cure, Fitted
from posbias.models.answering import Generate
from posbias.models.decoding import answer_start
from posbias.models.subject import Subject
from posbias.tasks.answers import guarded_exact_match, guarded_f1
from posbias.tasks.prompts import Prompt

ORDERS = 5


class Vote(Cure):
    effort = ORDERS
    complexity = 8

    orders: int = Field(default=ORDERS, ge=2)

    def apply(self, subject: Subject, fitted: Fitted) -> Subject:
        return subject.answering(self._answer)

    def advice(self, fitted: Fitted) -> str:
        return f"Ask under {self.orders} orders of the items, and take the commonest answer."

    def _answer(self, prompts: list[Prompt], generate: Generate) -> list[str]:
        ballots = [in_orders(prompt, self.orders) for prompt in prompts]
        responses = iter(generate([prompt for ballot in ballots for prompt in ballot]))
        return [
            commonest([next(responses) for _ in ballot], prompt.template.endswith('"'))
            for prompt, ballot in zip(prompts, ballots, strict=True)
        ]


def in_orders(prompt: Prompt, count: int) -> list[Prompt]:
    """The given order first, and then shuffles that the question decides. No order comes twice."""
    random = Random(prompt.question)
    given = tuple(range(len(prompt.items)))
    orders = [given]
    while len(orders) < min(count, factorial(len(given))):
        if (order := tuple(random.sample(given, len(given)))) not in orders:
            orders.append(order)
    shuffled = (tuple(prompt.items[n] for n in order) for order in orders[1:])
    return [prompt, *(replace(prompt, items=items, is_ranked=False) for items in shuffled)]


def commonest(responses: list[str], in_quotes: bool = False) -> str:
    """Ties go to the answer that shares most words with the others, and then to the earliest.

    Free answers are seldom worded alike, so those words often decide. An empty one has no vote.
    """
    answers = [_answer_in(response, in_quotes) for response in responses]
    votes = list(filter(None, answers))

    def support(number: int) -> tuple[int, float]:
        if not (answer := answers[number]):
            return -1, 0
        same = sum(guarded_exact_match(vote, [answer]) for vote in votes)
        return same, round(sum(guarded_f1(vote, [answer]) for vote in votes), 9)

    return responses[max(range(len(responses)), key=support)]


def _answer_in(response: str, in_quotes: bool) -> str:
    """What follows any reasoning. `in_quotes`: the prompt has opened a quote for it."""
    if (start := answer_start(response)) is None:
        return ""
    answer = response[start:]
    return (answer.lstrip('"').partition('"')[0] if in_quotes else answer).strip()
