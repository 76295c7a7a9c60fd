"""A fact hidden in running text, asked for by a question that shares no content word with it.

A model can find a repeated word without understanding anything, so look-ups flatter it at length
(Modarressi et al., NoLiMa, arXiv 2502.05167). Here it must take one step of common knowledge.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import count, cycle, islice, product
from pathlib import Path
from random import Random

from posbias.errors import InputError
from posbias.tasks.questions import Document, Question
from posbias.tasks.task import Task
from posbias.text_files import LARGEST_TEXT, read_text

# What somebody does, and the question that only this answers.
FACTS = {
    "plays the cello every evening": "Who is a musician?",
    "pulls teeth and fills cavities": "Who is a dentist?",
    "flies a jumbo jet across the ocean": "Who is a pilot?",
    "kneads dough and sells fresh loaves": "Who is a baker?",
    "milks the cows and ploughs the fields": "Who is a farmer?",
    "mends leaking pipes and blocked drains": "Who is a plumber?",
    "defends clients in court": "Who is a lawyer?",
    "marks the homework of thirty pupils": "Who is a teacher?",
    "has published five novels": "Who is a writer?",
    "arrests thieves and burglars": "Who is in the police?",
    "repairs engines and changes tyres": "Who is a mechanic?",
    "orbited the Earth for six months": "Who is an astronaut?",
    "never eats meat or fish": "Who is a vegetarian?",
    "walks a poodle every morning": "Who owns a dog?",
    "feeds a purring kitten twice a day": "Who owns a cat?",
    "won a million in the lottery": "Who is rich?",
    "lies in bed with a high fever": "Who is ill?",
    "just turned ninety-five": "Who is very old?",
    "expects a baby in spring": "Who is pregnant?",
    "does fifty lengths of the pool daily": "Who can swim?",
    "finished three marathons": "Who is a runner?",
    "lives beside the Eiffel Tower": "Who is in France?",
    "rents a flat in Tokyo": "Who is in Japan?",
    "moved to Rome last year": "Who is in Italy?",
    "can see the pyramids of Giza from home": "Who is in Egypt?",
    "was born in Sydney": "Who is Australian?",
    "orders an espresso after lunch": "Who drinks coffee?",
    "grows roses and tulips": "Who likes flowers?",
    "shows watercolours in a gallery": "Who is an artist?",
    "debugs software all day": "Who is a programmer?",
}
NAMES = (
    *("Amara", "Bruno", "Chloe", "Dmitri", "Elena", "Farid", "Greta", "Hugo", "Ingrid", "Jamal"),
    *("Katya", "Lionel", "Miriam", "Nadia", "Oscar", "Priya", "Quentin", "Rosa", "Stefan", "Tessa"),
)
RIVALS = 3  # other people in the text, so that the only name is not the answer
FILLER = [
    " ".join(words) + "."
    for words in product(
        ("The gate", "The bridge", "A lamp", "The fence", "A bench", "The shed", "A signpost"),
        ("by the river", "near the square", "on the hill", "behind the mill", "along the lane"),
        ("looked grey", "stayed dry", "cast a shadow", "stood empty", "creaked", "was wet"),
        ("at dawn", "that week", "in the wind", "by noon", "all winter", "after the storm"),
    )
]


class HiddenFacts(Task):
    """An item is a sentence. A longer text has the same people and facts, and more filler."""

    items = 20
    template = (
        "Read the text, and answer the question with one name.\n\n{text}\n\n"
        "Question: {question}\nAnswer:"
    )

    def questions(self, seed: int) -> Iterator[Question]:
        for number in count(1):
            random = Random(f"{seed}/{number}")
            names, facts = random.sample(NAMES, 1 + RIVALS), random.sample(list(FACTS), 1 + RIVALS)
            gold, *rivals = (Document(f"{n} {f}.") for n, f in zip(names, facts, strict=True))
            rivals, places = rivals[: self.items - 1], [random.random() for _ in rivals]
            others = self._filler(self.items - 1 - len(rivals), random)
            for rival, place in zip(rivals, places, strict=False):
                others.insert(round(place * len(others)), rival)
            yield Question(str(number), "qa", FACTS[facts[0]], (names[0],), gold, tuple(others))

    def _filler(self, sentences: int, random: Random) -> list[Document]:
        if not self.settings.haystack:
            return [Document(random.choice(FILLER)) for _ in range(sentences)]
        start = random.randrange(len(self._own_text))
        return list(islice(cycle(self._own_text), start, start + sentences))

    @cached_property
    def _own_text(self) -> list[Document]:
        """Without the sentences that name one of our people."""
        from sentencex import segment

        path = Path(self.settings.haystack or "")
        sentences = (" ".join(s.split()) for s in segment("en", read_text(path, LARGEST_TEXT)))
        if kept := [Document(s) for s in sentences if s and not any(name in s for name in NAMES)]:
            return kept
        raise InputError(f"{path}: holds no sentence to hide facts among")
