"""`DenoisingCollator`, judged by the batches that real trainers hand to the model."""

import pytest
import torch
from datasets import Dataset
from transformers import Trainer, TrainingArguments
from trl import SFTConfig, SFTTrainer

from posbias.errors import InputError
from posbias.models.tiny import tiny_model, tiny_tokenizer
from where_is_answer.collator import DenoisingCollator

TOKENIZER = tiny_tokenizer()
TOKENIZER.pad_token = TOKENIZER.eos_token
DOCUMENT = "<s>Ada wrote the notes. They were long. Nobody read them."
CLEAN = "<s>This text must stay exactly as it was written."
CHAT = "<s>[user] Who wrote the notes?\n[assistant] Ada did, in the end.\n"
ONE_STEP = {"max_steps": 1, "use_cpu": True, "save_strategy": "no", "disable_tqdm": True}


def tokenised(text):
    return {"input_ids": TOKENIZER(text, add_special_tokens=False).input_ids}


def samples_seen(trainer, work):
    """Each as the text that was read and the text that was to be predicted, after its BOS."""
    batches, compute_loss = [], trainer.compute_loss

    def recording(model, inputs, *more, **options):
        batches.append(dict(inputs))
        return compute_loss(model, inputs, *more, **options)

    trainer.compute_loss = recording
    work()
    del trainer.compute_loss

    samples = []
    for batch in batches:
        ids, labels = batch["input_ids"].flatten(), batch["labels"].flatten()
        for token, label in zip(ids.tolist(), labels.tolist(), strict=True):
            if token == TOKENIZER.bos_token_id:
                samples.append(([], []))
            elif label != -100:
                samples[-1][0].append(token)
                samples[-1][1].append(label)
    return [tuple("<s>" + TOKENIZER.decode(part) for part in sample) for sample in samples]


def were_noised(samples):
    return {wanted: read != wanted for read, wanted in samples}


@pytest.mark.parametrize("container", [list, Dataset.from_list])
@pytest.mark.parametrize(
    ("is_the_collator", "is_attached"), [(False, True), (True, True), (True, False)]
)
def test_trainer_keeps_clean_samples_and_evaluation_clean(
    tmp_path, container, is_the_collator, is_attached
):
    rows = [tokenised(text) | {"clean": text == CLEAN} for text in (DOCUMENT, CLEAN, CHAT)]
    collator = DenoisingCollator(TOKENIZER, noise=0.5)
    trainer = Trainer(
        tiny_model("llama"),
        TrainingArguments(tmp_path, **ONE_STEP),
        collator if is_the_collator else None,
        container(rows),
        container(rows),
    )
    if is_attached:
        collator.attach(trainer)
    noised = were_noised(samples_seen(trainer, trainer.train))
    assert noised == {DOCUMENT: True, CLEAN: False, CHAT: False}
    assert were_noised(samples_seen(trainer, trainer.evaluate)) == dict.fromkeys(noised, False)


def unattached(folder, data, **options):
    arguments = TrainingArguments(folder, **ONE_STEP, **options)
    collator = DenoisingCollator(TOKENIZER, noise=0.5)
    return Trainer(tiny_model("llama"), arguments, collator, data, data)


MARKED = [tokenised(DOCUMENT) | {"clean": False}, tokenised(CLEAN) | {"clean": True}]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_mere_collator_keeps_an_evaluation_within_a_training_clean(tmp_path, workers):
    options = {"eval_strategy": "steps", "eval_steps": 1, "dataloader_num_workers": workers}
    if workers:
        options["dataloader_multiprocessing_context"] = "fork"
    trainer = unattached(tmp_path, Dataset.from_list(MARKED), **options)
    seen = samples_seen(trainer, trainer.train)
    assert were_noised(seen[:2]) == {DOCUMENT: True, CLEAN: False}
    assert were_noised(seen[2:]) == {DOCUMENT: False, CLEAN: False}


class Cropped(torch.utils.data.Dataset):
    """Gives other tokens on each read."""

    reads = 0

    def __len__(self):
        return 2

    def __getitem__(self, index):
        self.reads += 1
        return MARKED[index] | {"input_ids": MARKED[index]["input_ids"][self.reads :]}


def test_a_mere_collator_stops_where_it_cannot_tell(tmp_path):
    spawned = {"dataloader_num_workers": 1, "dataloader_multiprocessing_context": "spawn"}
    idle = unattached(tmp_path, MARKED)
    for work in (
        unattached(tmp_path, Dataset.from_list(MARKED).to_iterable_dataset()).train,
        unattached(tmp_path, Cropped()).train,
        unattached(tmp_path, MARKED, **spawned).train,
        lambda: next(iter(idle.get_eval_dataloader())),
    ):
        with pytest.raises(InputError, match=r"attach\(trainer\)"):
            work()


MIXED = Dataset.from_list([*MARKED, tokenised(CHAT) | {"clean": False}])


def sft_trainer(folder, data=MIXED, **options):
    arguments = SFTConfig(str(folder), bf16=False, **ONE_STEP, **options)
    return SFTTrainer(tiny_model("llama"), arguments, None, data, data, TOKENIZER)


@pytest.mark.parametrize(
    "options", [{}, {"packing": True}, {"padding_free": True, "max_length": None}]
)
def test_sft_trainer_denoises_documents_beside_chat_and_evaluates_clean(tmp_path, options):
    trainer = sft_trainer(tmp_path, **options)
    assert len(trainer.train_dataset) == (1 if "packing" in options else 3)
    DenoisingCollator(TOKENIZER, noise=0.5).attach(trainer, MIXED if "packing" in options else None)
    noised = were_noised(samples_seen(trainer, trainer.train))
    assert noised == {DOCUMENT: True, CLEAN: False, CHAT: False}
    assert were_noised(samples_seen(trainer, trainer.evaluate)) == dict.fromkeys(noised, False)


@pytest.mark.parametrize("strategy", ["bfd", "bfd_split"])
def test_clean_text_stays_clean_when_packing_tokenises_and_cuts_it(tmp_path, strategy):
    data = Dataset.from_dict({"text": ["a" * 70, "b" * 70, "c" * 9], "clean": [None, True, True]})
    trainer = sft_trainer(tmp_path, data, packing=True, packing_strategy=strategy, max_length=32)
    DenoisingCollator(TOKENIZER, noise=0.5).attach(trainer, data)
    replaced = set()
    for batch in trainer.get_train_dataloader():
        labels = batch["labels"]
        replaced |= set(TOKENIZER.decode(labels[(labels != batch["input_ids"]) & (labels >= 0)]))
    assert replaced == {"a"}


def test_packing_is_refused_where_clean_samples_cannot_be_told(tmp_path):
    trainer = sft_trainer(tmp_path, packing=True)
    for data in (None, trainer.train_dataset, MIXED.to_iterable_dataset()):
        with pytest.raises(InputError, match=r"packing .* `clean`"):
            DenoisingCollator(TOKENIZER).attach(trainer, data)


def test_shuffling_stays_within_a_packed_sample(tmp_path):
    trainer = sft_trainer(tmp_path, packing=True)
    DenoisingCollator(TOKENIZER, noise=0, shuffle=True).attach(trainer, MIXED)
    loader, orders = trainer.get_train_dataloader(), set()
    for _ in range(20):
        (batch,) = loader
        starts = batch["position_ids"] == 0
        assert starts.equal(batch["input_ids"] == TOKENIZER.bos_token_id)
        orders.add(TOKENIZER.decode(batch["input_ids"][0]))
    assert len(orders) > 1 and all(CHAT in text for text in orders)


def test_packing_that_cuts_across_samples_is_refused(tmp_path):
    trainer = sft_trainer(tmp_path, packing=True, packing_strategy="wrapped")
    with pytest.raises(InputError, match="wrapped packing"):
        DenoisingCollator(TOKENIZER).attach(trainer)
