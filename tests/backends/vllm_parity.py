"""Run as a script, with a model's folder: one vLLM engine against transformers."""

import sys
from contextlib import contextmanager, nullcontext

import pytest

from posbias.errors import InputError
from posbias.evaluation.sweep import Sweep
from posbias.models.decoding import Decoding, Sampled
from posbias.models.subject import Subject

START = "A prefix that is long enough to fill some blocks of the cache. " * 5
PROMPTS = [START + end for end in ("One", "Two, and more", "</s>")] + ["Short"]
PAIRS = [(prompt, " it is.") for prompt in PROMPTS]
SCALES = [(1.0, 1.0, 1.0), (1.5, 0.8, 2.0), (0.7, 1.0, 1.0), (1.0, 1.0, 1.0)]


def results(backend, rescale):
    found = []
    for scales in SCALES:
        with rescale(scales):
            free = sorted(backend.generate(PROMPTS, Decoding(6)), key=lambda done: done.index)
            stop = max(free[0].text.strip(), key=str.isalnum)
            stopped = list(backend.generate(PROMPTS[:1], Decoding(6, (stop,))))
            scores = list(backend.score(PAIRS))
        found.append(([*free, *stopped], scores))
    return found


@contextmanager
def open_unscaled(subject, chat):
    """vLLM then runs the model in its own way, and with its own worker."""
    with subject.open(chat=chat) as backend:
        yield backend, lambda _: nullcontext()


def main(folder, mode, tolerance):
    source = Sweep(model=folder)
    opening = Subject.open_rescalable if mode == "scaled" else open_unscaled
    with opening(Subject(source, "transformers", "cpu"), chat=False) as opened:
        expected = results(*opened)
    with opening(Subject(source, "vllm", "cpu"), chat=False) as (backend, rescale):
        found = results(backend, rescale)
        with pytest.raises(InputError, match=r"make 1025, and the model's limit is 1024"):
            list(backend.generate(["x" * 1000], Decoding(24)))
        sampled = (Sampled(8, temperature=2, top_k=50, top_p=1, seed=seed) for seed in (0, 0, 1))
        first, again, other = (list(backend.generate(["Go"], decoding)) for decoding in sampled)
        assert first == again != other

    for (texts, scores), (their_texts, their_scores) in zip(found, expected, strict=True):
        assert texts == their_texts
        for own, theirs in zip(scores, their_scores, strict=True):
            assert own.log_probability == pytest.approx(theirs.log_probability, abs=tolerance)
            assert own.tokens == theirs.tokens
    # The control: other scales, or keys left in the cache, would be seen.
    moved = abs(found[0][1][0].log_probability - found[1][1][0].log_probability)
    assert (moved > 10 * tolerance) == (mode == "scaled")


if __name__ == "__main__":
    main(sys.argv[1], sys.argv[2], float(sys.argv[3]))
