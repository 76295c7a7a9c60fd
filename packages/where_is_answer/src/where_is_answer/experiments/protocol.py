"""What counts as the paper's protocol: its models, published data, recipe and decoding."""

from dataclasses import replace
from pathlib import PurePath

from posbias.experiments.runs.run import Record
from posbias.experiments.tables.declarations import Address, Noise, noise_of_percent
from posbias.experiments.tables.evidence import Protocol, Records
from posbias.models.interface import Source
from where_is_answer.settings import PAPER_RECIPE, Data, RecallTest

PAPER_MODELS = (
    *("Llama-2-7b-chat-hf", "Llama-2-13b-chat-hf", "Llama-2-70b-chat-hf"),
    *("Llama-3.1-8B-Instruct", "Meta-Llama-3.1-8B-Instruct"),
    *("zephyr-7b-beta", "Mistral-7B-Instruct-v0.3"),
)
PAPER_STEPS = {"wiki2023": (3000, 6000), "synthlang": (1800,)}
PAPER_NEW_TOKENS = 256
FEWEST_QUESTIONS = 1000  # a file with fewer is a sample of the published one
POINTS, NATS = Protocol(widest=10.0, plot_error=1.0), Protocol(widest=0.3, plot_error=0.02)


def protocol(records: Records, metric: str) -> Protocol | None:
    """The paper's paraphrases are unknown."""
    exam = RecallTest.model_validate(records[0].settings)
    lesson, recipe = exam.lesson, exam.lesson.recipe
    same = ("batch_size", "learning_rate", "schedule", "warm_up", "lora_rank")
    follows = (
        isinstance(lesson.start, Source)
        and PurePath(lesson.start.model).name in PAPER_MODELS
        and recipe.steps in PAPER_STEPS.get(str(lesson.data.published), ())
        and all(getattr(recipe, name) == getattr(PAPER_RECIPE, name) for name in same)
        and (exam.split, exam.sampled, lesson.paraphrases) == ("test", True, None)
        and (lesson.wording, exam.max_new_tokens) == ("authors", PAPER_NEW_TOKENS)
        and all(len(record.result["positions"]) >= FEWEST_QUESTIONS for record in records)
    )
    return (NATS if metric in ("perplexity", "entropy") else POINTS) if follows else None


def noise_of_value(address: Address, value: float, n: int) -> Noise | None:
    noise = noise_of_percent(address, value, n)
    return noise and replace(noise, plot_error=POINTS.plot_error)


def data_name(data: Data) -> str:
    return data.published or ("invented people" if data.people else "film articles")


def model_and_data(record: Record) -> str:
    lesson = RecallTest.model_validate(record.settings).lesson
    start = lesson.start
    data = data_name(lesson.data)
    if isinstance(start, Source):
        return f"{PurePath(start.model).name} on {data}"
    return f"a Llama of {start.layers} layers, from scratch, on {data}"
