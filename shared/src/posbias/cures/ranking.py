"""Which items of a prompt are the most promising, told from its text alone."""

from posbias.tasks.prompts import Prompt


def ranked(prompt: Prompt) -> list[int]:
    """The items' indices, the best first: in any retriever's order, or else by BM25."""
    if prompt.is_ranked or not prompt.items:
        return list(range(len(prompt.items)))
    from posbias.tasks.bm25 import BM25

    index = BM25([f"{item.title} {item.text}" for item in prompt.items])
    return [number for number, _ in index.ranking(prompt.question)]
