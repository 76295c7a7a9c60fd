"""A user's run scores the whole answer, and takes only a clean hit. The papers' rule stays."""

import json
import re

import pytest

import position_bias
from posbias.evaluation.evaluate import evaluate_into
from posbias.evaluation.grading import grade, grade_line
from posbias.evaluation.sweep import Sweep
from posbias.experiments.runs.marking_key import marking_key
from posbias.models.decoding import Decoding, UntilAnswered
from posbias.models.interface import Completion, Source
from posbias.models.subject import Subject
from posbias.tasks.key_words import is_sentence
from posbias.tasks.prompts import Prompt
from posbias.tasks.questions import Document
from posbias.tasks.task import TaskSettings, Trial, open_task

CAPITALS = [
    "Since 1871 the capital of Norland is Alton, on the river Wend.",
    "Since 1903 the capital of Sudland is Boby, in Europe.",
    "Travellers like Caford best.",
    "Duwick has a harbour. It freezes.",
]


def marks(response, answer, passages=CAPITALS, question="What is the capital of Norland?"):
    prompt = Prompt(question, tuple(map(Document, passages)))
    return grade(Trial("1", 1, prompt, (answer,)), response, False, UntilAnswered(99))


@pytest.mark.parametrize(
    ("answer", "wrong", "right"),
    [
        ("1", "1. Paris", "1."),
        ("2", "1. Paris\n2) Rome", "1. Paris has 2"),
        ("3", "**3.** Paris", "3. It says so in the text."),
        ("3", "3,5", "3, I think"),
        ("5", "3,5", "May 5,1999"),
        ("3", "3/4", "3 / that is all"),
        ("4", "3/4", "4 (see above)"),
        ("4", "On 12/4/1999", "4, in 1999"),
        ("12", "2020-12-01", "12, as of 2020-11-01"),
        ("2020", "2020.5", "2020-12-01"),
        ("2020-12-01", "2020-12-02", "On 2020/12/01."),
        ("30", "12:30:45", "30 seconds"),
        ("5", ".5", "Well...5"),
        ("0.5", "5", "About .5"),
        ("5", "5 000", "5 in 2000"),
        ("5", "5\u202f000\u202f000", "5 mills"),
        ("5000", "5 000 000", "5 000"),
        ("5", "5 million", "5 millionaires"),
        ("5", "5万", "5个"),
        ("five", "five billion", "five bills"),
        ("twenty", "twenty-one", "twenty ones"),
        ("5 million", "2.5 million", "$5 million"),
        ("5", "5 1/2", "5, by 1/2"),
        ("5", "minus 5", "plus 5"),
        ("3", "3:45", "Count: 3"),
        ("3", "3-4", "3-day"),
        ("3/4", "3,4", "About 3/4."),
        ("三", "十三", "有三个"),
        ("三年", "二十三年", "三年"),
        ("十三", "十三万", "第十三"),
        ("张三", "张四", "张三一直在"),
        ("three", "twenty-three", "Three."),
        ("1. FC Köln", "FC Basel", "1. FC Köln"),
    ],
)
def test_a_part_of_another_number_is_not_the_answer(answer, wrong, right):
    assert not marks(wrong, answer)["guarded"] and marks(right, answer)["guarded"]


@pytest.mark.parametrize(
    "response",
    [
        "Alton, Boby, Caford, Duwick",
        "Candidates:\n1. Caford\n2. Alton\n3. Duwick",
        "- Duwick\n- Caford\n- Alton",
        "Alton or Caford",
        "Maybe Alton. Maybe Boby.",
        "Perhaps Caford, perhaps Alton",
        "Alton (or Boby)",
        "Alton (Boby)",
        "Boby Alton Caford",
        "Alton Caford Duwick",
        "Alton Boby",
        "Norland: Alton\nSudland: Boby",
        "I don't think it's Alton.",
        "It is Alton. It could also be Boby.",
        "It is Oslo, not Alton.",
        "It isn't Alton",
        "Oslo rather than Alton",
        "Alton is not the answer.",
        "\n".join(CAPITALS),
    ],
)
def test_a_list_of_candidates_or_a_denial_is_no_hit(response):
    found = marks(response, "Alton")
    assert found["correct"] and found["hedged"] and not found["guarded"]


@pytest.mark.parametrize(
    "response",
    [
        "Let me check the documents.\n\nAlton",
        "Alton, Europe",
        "Alton, not Boby.",
        "Alton (Boby is for Sudland).",
        "Norland has Alton, whereas Sudland has Boby.",
        "The capital of Sudland is Boby. So the answer is Alton.",
        "Maybe Alton.",
        "Old Alton Town",
        "It is Alton, on the Wend. It has been so since 1871.",
        "Document [2] is about Sudland. Document [1] says Alton.",
        "I am not sure, but Alton.",
        "Why not? Alton.",
        "Not only Alton's people say so.",
        "Alton is not large.",
    ],
)
def test_more_words_around_the_answer_do_no_harm(response):
    assert marks(response, "Alton")["guarded"]


@pytest.mark.parametrize(
    ("passages", "answer", "hedged"),
    [
        (["Ann's door is red.", "Bo's door is blue."], "red", "It is red. Or it is blue."),
        (["Ann's is red.", "Bo's is blue.", "Cy's is green."], "red", "blue red green"),
        (["Ann is in Turin.", "Bo is in New York."], "Turin", "New York Turin"),
        (["Gate A has code 4821.", "Gate B has code 7730."], "4821", "7730 4821"),
        (["甲国的首都是北京。", "乙国的首都是上海。"], "北京", "上海 北京"),
        (["甲国的首都是北京。", "乙国的首都是上海。"], "北京", "可能是北京，也可能是上海"),
        (["It is in Tulsa, Okla.", "Rain fell."], "Tulsa, Okla", "Oslo, not Tulsa, Okla."),
        (["Gate A has code 4821.", "Gate B has code 7730."], "4821", "4821, 7730"),
        (["甲国的首都是北京。", "乙国的首都是上海。"], "北京", "北京、上海"),
        (["甲国的首都是北京。", "乙国的首都是上海。"], "北京", "是南京，不是北京"),
    ],
)
def test_so_it_is_for_answers_of_other_sorts(passages, answer, hedged):
    assert marks(answer, answer, passages, "?")["guarded"]
    assert not marks(hedged, answer, passages, "?")["guarded"]


def test_a_unit_that_the_question_names_is_no_part_of_the_number():
    assert marks("5 million", "5", question="How many million live there?")["guarded"]


def test_going_through_the_passages_in_other_words_picks_no_answer():
    passages = ["Bob lives in Turin.", "Amy lives in Lyon.", "Cy lives in Porto."]
    response = "Amy has Lyon, Bob has Turin, Cy has Porto."
    assert not marks(response, "Turin", passages, "Where is Bob?")["guarded"]
    for right in (
        f"{response} So: Turin.",
        f"{response} Bob is in Turin.",
        "Amy lives in Lyon. Cy lives in Porto. Therefore, Bob is in Turin.",
    ):
        assert marks(right, "Turin", passages, "Where is Bob?")["guarded"]


@pytest.mark.parametrize(
    ("question", "response", "right"),
    [
        ("Where did Bo move?", "Bo didn't move to Alton.", False),
        ("Where does Bo live?", "Bo has never lived in Alton.", False),
        ("Where did Bo move?", "Bo did not move until Alton called.", True),
        ("Where did Bo not move?", "Bo did not move to Alton.", True),
    ],
)
def test_a_denial_may_use_the_questions_own_verb(question, response, right):
    assert marks(response, "Alton", question=question)["guarded"] == right


def test_a_model_that_recites_all_values_of_a_list_is_wrong():
    def recite(prompts):
        return [" ".join(re.findall(r': "(\w+)"[,}]', prompt)) for prompt in prompts]

    result = position_bias.probe(recite, items=4, limit=5)
    assert all(sample["correct"] and not sample["guarded"] for sample in result.samples)
    assert "give a distractor's too" in result.conclusion


def test_the_papers_rule_keeps_the_first_line_and_its_lenience():
    def papers(response, answer):
        trial = Trial("1", 1, Prompt("?", tuple(map(Document, CAPITALS))), (answer,))
        found = grade(trial, response, False, Decoding(99, ("\n",)))
        return found["correct"], found["guarded"]

    assert papers("Let me check.\n\nAlton", "Alton") == (False, False)
    assert papers("Boby, not Alton", "Alton") == papers("3/4", "3") == (True, True)


@pytest.mark.parametrize(
    ("response", "right"),
    [
        ("Alton", True),
        ("Let me check the documents.\n\nAlton.", True),
        ("Norland has been governed from Alton, by the Wend, since 1871.", True),
        ("The capital of Norland has been Boby since 1903.", False),
        ("The capital of Norland has been Oslo since then.", False),
        ("The documents do not say what the capital of Norland is.", False),
        ("It is Oslo, not Alton.", False),
        ("Alton, Boby, Caford", False),
        ("", False),
    ],
)
def test_a_sentence_is_scored_by_its_key_words(response, right):
    found = marks(response, "The capital of Norland has been Alton since 1871.")
    assert (found["guarded"], found["correct"], found["marked_by"]) == (right, right, "key words")


@pytest.mark.parametrize(
    ("question", "reference", "right", "wrong"),
    [
        ("Why did it close?", "It closed because floods damaged the roof.", "Flood damage", "Fire"),
        ("The code?", "The code is stored safely as 4821.", "4821", "It is stored safely as 99."),
        ("甲国的首都是哪里？", "甲国的首都是北京。", "北京", "甲国的首都是上海。"),
    ],
)
def test_the_questions_own_words_earn_nothing(question, reference, right, wrong):
    assert marks(right, reference, [reference], question)["guarded"]
    assert not marks(wrong, reference, [reference], question)["guarded"]


@pytest.mark.parametrize(
    ("question", "reference", "right", "wrong"),
    [
        (
            "Can I return a sale item?",
            "No, sale items cannot be returned for a refund or store credit.",
            "No. You get no refund or store credit.",
            "Yes, sale items can be returned for a refund or store credit.",
        ),
        (
            "What happens to unused leave?",
            "Unused leave cannot be carried over to the next year.",
            "It isn't carried over to next year.",
            "Unused leave can be carried over to the next year.",
        ),
        (
            "What happens to unused leave?",
            "Unused leave is carried over to the next year.",
            "It is carried over to next year. It is not paid out.",
            "Unused leave isn't carried over to the next year.",
        ),
        (
            "Does the warranty cover water damage?",
            "The warranty does not cover water damage.",
            "It does not.",
            "I do not know.",
        ),
        (
            "How long do refunds take?",
            "Refunds take 24 business days to arrive.",
            "Twenty-four business days",
            "Refunds take thirty business days to arrive.",
        ),
        (
            "When are returns accepted?",
            "Returns are not accepted after 30 days.",
            "Returns are accepted for 30 days.",
            "The documents do not say.",
        ),
        (
            "How can I pay?",
            "Cards are accepted at every till.",
            "Cash is not accepted. Use cards at the till.",
            "Cards are not accepted at every till.",
        ),
    ],
)
def test_the_opposite_of_a_sentence_is_wrong(question, reference, right, wrong):
    assert marks(right, reference, [reference], question)["guarded"]
    assert not marks(wrong, reference, [reference], question)["guarded"]


@pytest.mark.parametrize(
    ("response", "answer", "right"),
    [
        ("The documents do not say yes or no.", "Yes", False),
        ("Sorry, I can't tell whether it is Alton.", "Alton", False),
        ("I don't know for sure but it is Alton.", "Alton", True),
        ("The passages do not mention any capital other than Alton.", "Alton", True),
        ('"I Don\'t Know Why" is by Norah Jones.', "Norah Jones", True),
        ("I don't know why", "I Don't Know Why", True),
    ],
)
def test_abstaining_gives_no_answer(response, answer, right):
    assert marks(response, answer)["guarded"] == right


@pytest.mark.parametrize("scoring", ["papers", "guarded"])
def test_a_users_teacher_and_search_are_marked_by_key_words_too(scoring):
    trial = Trial("1", 1, Prompt("When?", ()), ("It opens at nine on every working day.",))
    line = Completion(0, "It opens at nine each working day.", False)
    found = grade_line(trial, line, Decoding(99, ("\n",)), scoring)
    assert found["guarded"] == found["correct"] == (scoring == "guarded")
    keys = {
        tuple(marking_key(TaskSettings(scoring=scoring, scorer=scorer), [trial]))
        for scorer in (None, "f1")
    }
    assert len(keys) == 2
    assert (() in keys) == (scoring == "papers")


@pytest.mark.parametrize("name", ["Martin Luther King Jr.", "The Lord of the Rings", "北京大学"])
def test_a_name_is_no_sentence(name):
    assert not is_sentence(name)


@pytest.fixture
def questions(tmp_path):
    def write(reference="{}"):
        rows = [
            {
                "question": f"What is place {n}?",
                "answer": reference.format(f"Town{n}"),
                "gold": f"Place {n} is Town{n}.",
                "distractors": ["Rain fell.", "Snow fell."],
            }
            for n in range(4)
        ]
        (path := tmp_path / "q.jsonl").write_text("\n".join(map(json.dumps, rows)))
        return str(path)

    return write


def town(prompt):
    return re.search(r"Town\d+", prompt)[0]


def test_the_scores_say_that_sentences_were_scored_by_key_words(questions):
    def probe(reference, **options):
        result = position_bias.probe(lambda p: map(town, p), data=questions(reference), **options)
        is_said = any("key words" in note for note in result.scores.notes)
        return {sample["guarded"] for sample in result.samples}, is_said

    sentence = "People have long called that place {}."
    assert probe(sentence) == ({True}, True)
    assert probe(sentence, scorer="f1") == ({False}, False)
    assert probe("{}") == ({True}, False)


@pytest.mark.parametrize("chat", [True, False])
def test_a_preamble_at_some_positions_makes_no_curve(questions, chat):
    def respond(prompts):
        opening = "Let me check the documents.\n\n"
        return [opening + town(p) if "[2] Place" in p else town(p) for p in prompts]

    result = position_bias.probe(respond, data=questions(), chat=chat)
    assert all(sample["guarded"] for sample in result.samples)


def test_what_a_base_model_adds_after_its_answer_is_not_scored(questions):
    def respond(prompts):
        return [f" Oslo\n\nQuestion: Again?\nAnswer: {town(prompt)}" for prompt in prompts]

    result = position_bias.probe(respond, data=questions(), chat=False)
    assert {(s["answer"], s["guarded"]) for s in result.samples} == {("Oslo", False)}


def test_of_an_earlier_releases_responses_only_those_that_were_cut_are_asked_again(
    questions, tmp_path
):
    asked = []

    def respond(prompts):
        asked.extend(prompts)
        return [f"Let me check.\n\n{town(prompt)}" for prompt in prompts]

    def evaluate():
        asked.clear()
        task = open_task(Sweep(model="m", data=questions(), scoring="guarded"))
        return evaluate_into(tmp_path / "out", Subject(Source(model="m"), respond), task)

    evaluate()
    path = tmp_path / "out/samples.jsonl"
    old = list(map(json.loads, path.read_text().splitlines()))
    for sample in old:
        del sample["stop"]
        sample["response"] = "Let me check.\n" if sample["position"] == 2 else sample["answers"][0]
    path.write_text("".join(json.dumps(sample) + "\n" for sample in old))
    assert set(evaluate().guarded.values()) == {"1111"} and len(asked) == 4
    evaluate()
    assert not asked
