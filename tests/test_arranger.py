"""A loaded cure gives back the caller's own passages."""

import json
import subprocess
import sys
from dataclasses import dataclass, replace

import pytest
from langchain_core.documents import Document

import position_bias
from posbias import api
from posbias.errors import InputError
from position_bias.arranger import Arranger


@dataclass
class ScoredNode:
    """As LlamaIndex's `NodeWithScore`, whose text is a property that reads its node."""

    node: dict
    score: float = 0.5

    @property
    def text(self):
        return self.node["text"]


KINDS = {
    "LangChain": lambda n, text: Document(text, id=str(n), metadata={"page": n}),
    "LangChain, scored": lambda n, text: (Document(text, id=str(n)), 0.5),
    "LlamaIndex": lambda n, text: ScoredNode({"id_": n, "text": text}),
    "dictionary": lambda n, text: {"id": n, "content": text},
    "string": lambda n, text: text,
}
READS_THE_END = {"items": 4, "depths": [0, 1], "accuracy": [0, 100]}


def loaded(folder, name, result):
    cures = [{"name": name, "result": result}]
    notes = {"method": name, "model": "m", "revision": None, "dtype": "float32", "cures": cures}
    (folder / "cure.json").write_text(json.dumps({"format": 2, **notes}))
    return position_bias.load_arranger(folder)


@pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
def test_the_same_objects_come_back_even_with_equal_or_empty_texts(tmp_path, make):
    passages = [make(n, text) for n, text in enumerate(["twin", "", "twin", "Owls hunt mice."])]
    arrange = loaded(tmp_path, "reorder", READS_THE_END)
    assert list(map(id, arrange("Why?", iter(passages)))) == list(map(id, passages[::-1]))
    assert arrange("Why?", []) == []

    by_bm25 = loaded(tmp_path, "top-k", {"k": 1, "trusts_order": False})
    (kept,) = by_bm25("What do owls hunt?", passages)
    assert kept is passages[3]


def test_a_title_in_the_metadata_is_ranked_as_in_a_log(tmp_path):
    passages = [Document("They hunt.", metadata={"title": t}) for t in ("Cats", "Foxes", "Owls")]
    arrange = loaded(tmp_path, "top-k", {"k": 1, "trusts_order": False})
    assert arrange("When do owls hunt?", passages) == passages[2:]


def test_a_cure_that_writes_passages_takes_only_strings():
    def shout(prompt):
        return replace(prompt, items=tuple(api.Document(d.text.upper()) for d in prompt.items))

    assert Arranger(shout)("Why?", ["a", "b"]) == ["A", "B"]
    with pytest.raises(InputError, match="give it strings"):
        Arranger(shout)("Why?", [Document("a")])


@pytest.mark.parametrize(
    ("passages", "cause"),
    [("text", "must be a list"), (["a", {"body": "b"}], "passage 2"), ([None], "passage 1")],
)
def test_what_is_no_passage_is_refused(tmp_path, passages, cause):
    with pytest.raises(InputError, match=cause):
        loaded(tmp_path, "top-k", {"k": 1})("Why?", passages)


def test_langchain_is_not_imported():
    code = "import sys, position_bias.arranger; sys.exit('langchain_core' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_title_may_be_a_number():
    novel = Document("A novel.", metadata={"title": 1984})
    seen = []
    assert Arranger(lambda prompt: seen.append(prompt) or prompt)("Who?", [novel]) == [novel]
    assert seen[0].items[0].title == "1984"
