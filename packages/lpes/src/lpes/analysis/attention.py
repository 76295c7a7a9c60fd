"""Where in a prompt the last token looks."""

from transformers import PreTrainedModel

from posbias.models.attention import last_attention

BINS = 20


def attention_by_place(model: PreTrainedModel, ids: list[int]) -> list[float]:
    """The last token's mean attention in each twentieth of the prompt, against an even spread.

    The first token is left out, since it is a sink that would flatten all else.
    """
    weights = last_attention(model, ids)[1:]
    return [(part.mean() / weights.mean()).item() for part in weights.tensor_split(BINS)]
