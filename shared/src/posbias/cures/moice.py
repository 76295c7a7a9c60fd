"""MoICE: trained routers mix several RoPE bases in each head."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from random import Random
from typing import Any

from pydantic import Field

from posbias.cures.cure import Cure, Fitted
from posbias.evaluation import costs
from posbias.evaluation.sweep import Sweep, Trials
from posbias.evaluation.work import Work
from posbias.files import file_sha256
from posbias.models.encoding import PromptEncoder
from posbias.models.subject import Subject
from posbias.settings import Settings
from posbias.tasks.reading.conversations import read_exchanges
from posbias.tasks.task import Task
from posbias.training.recipe import Recipe

ROUTERS_FILE = "routers.safetensors"
CONVERSATION_TOKENS = 400  # assumed
LONGEST_CONVERSATION = 2500  # tokens. At 13B parameters, a pass over 3,000 fills an 80 GB GPU


class RouterTraining(Settings):
    """MoICE's. The defaults are its paper's."""

    data_fields = ("conversations",)

    recipe: Recipe = Recipe(steps=7, batch_size=128, learning_rate=1e-4, steps_per_checkpoint=1)
    conversations: str | None = None  # a data set's name; None: the sweep's own search split
    top_k: int = Field(default=7, ge=1, le=7)


class MoICE(Cure):
    needs = "rope"
    files = (ROUTERS_FILE,)
    effort = 3
    complexity = 80

    routers: RouterTraining = RouterTraining()

    def check_model(self, subject: Subject) -> None:
        from posbias.rope.families import check_heads

        check_heads(subject.config)

    def apply(self, subject: Subject, fitted: Fitted) -> Subject:
        from posbias.cures.moice_hooks import load_routers, moice

        path = fitted.folder / ROUTERS_FILE
        return subject.patched(
            lambda model: moice(model, load_routers(path, model.config)),
            ["moice", file_sha256(path)],
            shares_prefixes=True,
        )

    def fit(self, subject: Subject, task: Task, folder: Path, seed: int) -> dict[str, Any]:
        from posbias.cures.moice_hooks import save_routers, train_routers
        from posbias.training.objective import response_examples

        random = Random(seed)
        if self.routers.conversations:
            encoder = subject.encoder(chat=bool(subject.tokenizer.chat_template))
            exchanges = _exchanges(Path(self.routers.conversations), encoder, random)
            pairs = list(islice(exchanges, self._examples))
        else:  # each question once, at a random one of the task's positions
            trials = Trials(task.changed(limit=self._examples), seed, "search", subject)
            encoder = trials.encoder
            chosen = map(random.choice, trials.by_question())
            pairs = [(trial.prompt, trials.ideal_response(trial)) for trial in chosen]

        examples = response_examples(encoder, pairs)
        with subject.model() as model:
            routers, losses = train_routers(
                model, examples, self.routers.recipe, folder, seed=seed, top_k=self.routers.top_k
            )
        save_routers(folder / ROUTERS_FILE, routers)
        return {"examples": len(examples), "losses": losses}

    def fitting_task(self, sweep: Sweep) -> Sweep:
        return sweep.model_alone if self.routers.conversations else super().fitting_task(sweep)

    def work(self, sweep: Sweep) -> Work:
        each = CONVERSATION_TOKENS if self.routers.conversations else costs.prompt_tokens(sweep)
        return replace(costs.work_on(sweep), trained=self._examples * each * self.effort)

    @property
    def _examples(self) -> int:
        return self.routers.recipe.total_steps(1) * self.routers.recipe.batch_size


def _exchanges(path: Path, encoder: PromptEncoder, random: Random) -> Iterator[tuple[str, str]]:
    """In a random order, and only those that fit the model and one GPU."""
    exchanges = list(read_exchanges(path))
    random.shuffle(exchanges)
    longest = min(encoder.limit or LONGEST_CONVERSATION, LONGEST_CONVERSATION)
    for prompt, response in exchanges:
        response = (encoder.separator if encoder.chat else "\n") + response
        if encoder.length(prompt + response) < longest:
            yield prompt, response
