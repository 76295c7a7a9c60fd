"""System prompts, chat templates, and responses that reason before they answer."""

from dataclasses import asdict

import pytest

from posbias.errors import InputError
from posbias.models.decoding import Decoding, UntilAnswered
from posbias.models.encoding import PromptEncoder
from posbias.models.tiny import CHAT_TEMPLATE, tiny_config, tiny_model, tiny_tokenizer
from posbias.models.transformers_backend import TransformersBackend

LINE = UntilAnswered(9, ("\n",))


def encoder(template=CHAT_TEMPLATE, chat=True, **options):
    tokenizer = tiny_tokenizer()
    tokenizer.chat_template = template
    return PromptEncoder.for_model(tokenizer, tiny_config("llama"), chat=chat, **options)


@pytest.mark.parametrize(
    "lead_in",
    [
        "",
        "\n\n",
        "<think>\nOslo?\nBern?\n</think>\n\n",
        "The answer is:\n\n",
        "<think></think>\n**Answer:**\n",
        "## Final answer\n```text\n",
        "答案是：\n",
    ],
)
def test_generation_goes_on_to_the_end_of_the_answers_first_line(lead_in):
    response = lead_in + "Rome\nand more"
    first = next(n for n in range(len(response)) if LINE.is_finished(response[:n]))
    assert response[:first] == response[: LINE.end_of(response)] == lead_in + "Rome\n"


def test_the_fields_that_key_stored_answers_are_as_they_were():
    assert asdict(Decoding(9, ("\n",))) == {"max_new_tokens": 9, "stop": ("\n",)} != asdict(LINE)
    assert Decoding(9, ("\n",)).is_finished("<think>\n")


def test_reasoning_is_seen_under_special_tokens_and_when_the_template_opens_it():
    plain = encoder()
    plain.tokenizer.add_tokens(["[THINK]", "[/THINK]"], special_tokens=True)
    ids = plain.tokenizer("[THINK]Oslo?\n[/THINK]Rome</s>").input_ids
    assert plain.decode(ids, LINE) == "<think>Oslo?\n</think>Rome"
    assert plain.decode(ids, Decoding(9)) == "Oslo?\nRome"

    template = CHAT_TEMPLATE + "{% if enable_thinking %}<think>\n{% endif %}"
    ids = plain.tokenizer("Oslo?\n").input_ids
    for arguments, text in ((None, "Oslo?\n"), ({"enable_thinking": True}, "<think>Oslo?\n")):
        assert encoder(template, template_arguments=arguments).decode(ids, LINE) == text


@pytest.mark.parametrize("system", ["Be brief.", "Never say </s>."])
@pytest.mark.parametrize("chat", [False, True])
def test_a_system_prompt_comes_first_and_stays_text(system, chat):
    own = encoder(chat=chat, system=system)
    ids = own.encode("Hi")
    expected = f"[system] {system}\n[user] Hi\n[assistant] " if chat else f"{system}\n\nHi"
    assert own.tokenizer.decode(ids[1:]) == expected
    assert not set(ids[1:]) & set(own.tokenizer.all_special_ids)


def test_the_backend_reads_the_system_prompt():
    def answers(prompt, **options):
        backend = TransformersBackend(tiny_model("llama"), tiny_tokenizer(), **options)
        return list(backend.generate([prompt], Decoding(6)))

    assert answers("Hi", system="Be brief.") == answers("Be brief.\n\nHi") != answers("Hi")


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ raise_exception('No system role') }}", "chat template fails: No system role"),
        ("{{ messages[-1].content }}", "leaves a system prompt out"),
    ],
)
def test_a_template_that_takes_no_system_prompt_is_refused(template, message):
    with pytest.raises(InputError, match=message):
        encoder(template, system="Be brief.")


def test_a_template_that_prints_the_date_prints_the_same_every_day():
    assert encoder("{{ strftime_now('%d %b %Y %H:%M') }}").render("Hi") == "26 Jul 2024 00:00"
