"""Public data sets: from a folder that the user names, or from a pinned download."""

import os
from dataclasses import dataclass
from pathlib import Path

from posbias.errors import InputError, unknown
from posbias.files import file_sha256
from posbias.settings import S, Settings

LOST_IN_THE_MIDDLE = (
    "https://raw.githubusercontent.com/nelson-liu/lost-in-the-middle/"
    "29b8a6d042ce29abccee3db1a73171a107d7e6af"
)

LEVAL = "https://raw.githubusercontent.com/OpenLMLab/LEval/cd34b05/LEval-data/Closed-ended-tasks"
FILMS = (
    "https://raw.githubusercontent.com/Edward-Sun/PIT/"
    "642054390657012d79af1f78f5f3aeec8b412808/data/wiki2023_film"
)
HUB = "https://huggingface.co/datasets"
DPR = "https://dl.fbaipublicfiles.com/dpr/data/retriever"  # as in its download_data.py
ZEROSCROLLS_TASKS = (
    *("gov_report", "summ_screen_fd", "qmsum", "squality"),
    *("qasper", "narrative_qa", "book_sum_sort"),
)


@dataclass(frozen=True)
class DataSet:
    path: str  # inside a data folder
    url: str
    sha256: str | None = None
    other_name: str = ""  # that the file may have instead


def _benchmark(path: str, sha256: str | None = None, upstream: str = "") -> DataSet:
    return DataSet(f"lost-in-the-middle/{path}", f"{LOST_IN_THE_MIDDLE}/{upstream}{path}", sha256)


SOURCES = {
    "nq-oracle": _benchmark(
        "qa_data/nq-open-oracle.jsonl.gz",
        "6a7f72b846f663a133ef952244e5a4e43f06bcf190afe34e8fbe687ce0d1653e",
    ),
    **{
        f"nq-{n}": _benchmark(
            f"qa_data/{n}_total_documents/nq-open-{n}_total_documents_gold_at_0.jsonl.gz"
        )
        for n in (10, 20, 30)
    },
    "kv-75": _benchmark("kv_retrieval_data/kv-retrieval-75_keys.jsonl.gz"),
    "kv-140": _benchmark(
        "kv_retrieval_data/kv-retrieval-140_keys.jsonl.gz",
        "66d54aae7e38779da482895ccd538faaf5309f144e54f30dc530a95091581fa1",
    ),
    "kv-300": _benchmark("kv_retrieval_data/kv-retrieval-300_keys.jsonl.gz"),
    "qa-template": _benchmark(
        "prompts/qa.prompt",
        "368a84fe24373cc0a3a789ce5e62e6854994ece138747c93c76f25aafea25411",
        upstream="src/lost_in_the_middle/",
    ),
    "kv-template": _benchmark(
        "prompts/kv_retrieval.prompt",
        "62a513f9d0e039c3a3783d1f946e18ffdb8c549d7ccd6f4f4c0b01bddee3e450",
        upstream="src/lost_in_the_middle/",
    ),
    **{
        f"leval-{task}": DataSet(f"leval/{task}.jsonl", f"{LEVAL}/{task}.jsonl")
        for task in ("coursera", "quality", "tpo", "sci_fi")
    },
    **{
        f"zeroscrolls-{task}": DataSet(
            f"zero_scrolls/{task}.zip", f"{HUB}/tau/zero_scrolls/resolve/main/{task}.zip"
        )
        for task in ZEROSCROLLS_TASKS
    },
    **{
        f"dpr-{name}": DataSet(
            f"dpr/{name}/train.jsonl.gz", f"{HUB}/vsearch/{name}/resolve/main/train.jsonl.gz"
        )
        for name in ("nq", "tqa", "webq")
    },
    **{
        f"dpr-{name}-dev": DataSet(
            f"dpr/{name}/dev.jsonl.gz",
            f"{DPR}/biencoder-{upstream}-dev.json.gz",
            other_name=f"biencoder-{upstream}-dev.json.gz",
        )
        for name, upstream in (("tqa", "trivia"), ("webq", "webquestions"))
    },
    **{
        f"musique-{split}": DataSet(
            f"multihop/musique_{name}.jsonl.gz",
            f"{HUB}/dgslibisey/MuSiQue/resolve/main/musique_ans_v1.0_{split}.jsonl",
        )
        for split, name in (("train", "train"), ("dev", "eval"))
    },
    # A reader goes by a file's content, so these may be Parquet in spite of their names.
    "hotpotqa-dev": DataSet(
        "multihop/hotpotqa_eval.jsonl.gz",
        f"{HUB}/hotpotqa/hotpot_qa/resolve/main/distractor/validation-00000-of-00001.parquet",
    ),
    "2wiki-dev": DataSet(
        "multihop/2wiki_eval.jsonl.gz",
        f"{HUB}/framolfese/2WikiMultihopQA/resolve/main/data/validation-00000-of-00001.parquet",
    ),
    **{
        f"wiki2023-{name}": DataSet(
            f"wiki2023_plus/film_{file}.jsonl",
            f"{HUB}/omron-sinicx/wiki2023_plus/resolve/main/film_{file}.jsonl",
            other_name="film_doc_all.jsonl" * (name == "documents"),
        )
        for name, file in [
            ("documents", "all"),
            *((s, f"qa_{s}") for s in ("train", "val", "test")),
        ]
    },
    **{
        f"synthlang-{name}": DataSet(
            f"synthetic_language/synth_language5{file}.jsonl",
            f"{HUB}/omron-sinicx/synthetic_language/resolve/main/synth_language5{file}.jsonl",
        )
        for name, file in [
            *(("documents", ""), ("train", "_train_qa"), ("val", "_val_qa")),
            *((f"test-{n}", f"_test_qa_{n}") for n in range(5)),
        ]
    },
    "films-documents": DataSet(
        "films/doc.jsonl",
        f"{FILMS}_test/doc.jsonl",
        "3a6c2c103512a3f0ef06113550046510429aa1d70af3143d9702ea4559bcbe4f",
    ),
    "films-questions": DataSet(
        "films/qa.jsonl",
        f"{FILMS}_test/qa.jsonl",
        "e7a17b3c7bc395405fcf967051bf43b46e04902fb6ab7b46824121fe28c8f04c",
    ),
    "films_train-documents": DataSet(
        "films_train/doc.jsonl",
        f"{FILMS}_train/doc.jsonl",
        "e6136cd35242a811ba5431323e5022df54fdf52311af17be80c37126f6502d76",
    ),
    "films_train-questions": DataSet(
        "films_train/qa.jsonl",
        f"{FILMS}_train/qa.jsonl",
        "7dd05691dee78b33adb2657505bba332d8abde4c16084cac6003bc4c4dae5450",
    ),
    "openhermes": DataSet(
        "openhermes/openhermes2_5.json",
        f"{HUB}/teknium/OpenHermes-2.5/resolve/b82037821055c377bed0d495e72e46de3bc72e84"
        "/openhermes2_5.json",
    ),
}


def locate(name: str, folder: Path | None) -> Path:
    """A data set's file: the user's copy if `folder` has one, else a download."""
    if own := _own_copy(name, folder):
        return own
    import pooch

    source = SOURCES[name]
    target = Path(os.environ.get("POSBIAS_CACHE") or pooch.os_cache("posbias"), source.path)
    advice = f"Fetch {source.url} yourself, and put it at {source.path} in your data folder"
    known = source.sha256 and f"sha256:{source.sha256}"
    other = source.other_name and f"{source.url.rpartition('/')[0]}/{source.other_name}"
    for url in dict.fromkeys(filter(None, (source.url, other))):
        try:  # pooch downloads beside the target, and moves the file in only once it is checked
            return Path(pooch.retrieve(url, known, fname=target.name, path=target.parent))
        except ValueError:
            raise InputError(f"{name}: the download fails its checksum. {advice}") from None
        except OSError as error:
            cause = type(error).__name__
    raise InputError(f"{name}: cannot download ({cause}). {advice}")


def data_sets(settings: Settings) -> tuple[str, ...]:
    """Those that the settings name, at any depth."""
    names: list[str] = []
    for field, value in settings:
        if isinstance(value, Settings):
            names += data_sets(value)
        elif value and field in settings.data_fields:
            names.append(value)
    return tuple(names)


def with_files(settings: S, folder: Path | None) -> S:
    """Paths in place of the names of data sets."""
    changes: dict[str, object] = {}
    for field, value in settings:
        if isinstance(value, Settings):
            changes[field] = with_files(value, folder)
        elif value and field in settings.data_fields:
            changes[field] = str(locate(value, folder))
    return settings.changed(**changes)


def fingerprint(name: str, folder: Path | None) -> str:
    """What `locate` will find, without downloading it."""
    if own := _own_copy(name, folder):
        return file_sha256(own)
    return SOURCES[name].sha256 or SOURCES[name].url


def _own_copy(name: str, folder: Path | None) -> Path | None:
    if name not in SOURCES:
        if Path(name).is_file():  # the user's own, in place of a public set
            return Path(name)
        raise InputError(unknown("data set or file", name, SOURCES))
    if folder is None:
        return None
    if not folder.is_dir():
        raise InputError(f"{folder}: no such data folder")
    path = folder / SOURCES[name].path
    return next((p for p in (path, path.parent / SOURCES[name].other_name) if p.is_file()), None)
