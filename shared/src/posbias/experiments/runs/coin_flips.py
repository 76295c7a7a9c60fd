"""Results of a planned size whose answers are coin flips, the noisiest that answers can be.

`plan` hands them to a table to learn which cells it will have, on how many questions, and whether
they follow the paper's protocol. They are never stored or shown.
"""

from collections.abc import Iterable
from random import Random

from posbias.settings import Settings


def coin_flips(settings: Settings, columns: Iterable[object], questions: int) -> dict[str, str]:
    """A "1" or "0" for each question, by column. Other settings get other flips."""
    random = Random(settings.model_dump_json())
    return {str(column): "".join(random.choices("01", k=questions)) for column in columns}
