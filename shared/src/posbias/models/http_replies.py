"""What servers say: completions, likelihoods, and why they reject a request."""

import re
from typing import Any

from posbias.errors import InputError
from posbias.models.http_client import Rejected
from posbias.models.interface import Completion, Decoding, Likelihood
from posbias.models.reasoning import CLOSE, OPEN, with_think_tags

BAD_REQUEST = (400, 403, 413, 422, 451)  # may be about one prompt alone
_TOO_LONG = re.compile(
    r"context[ _](length|size|window)|too (long|many tokens)|maximum (\w+ )?length|max_model_len"
    r"|`inputs` (tokens|must have less)|input token count",
    re.IGNORECASE,
)
_FILTERED = re.compile(
    r"content[ _](filter|policy|management)|invalid_prompt|moderation|flagged|guardrail",
    re.IGNORECASE,
)


def is_too_long(error: Rejected) -> bool:
    return error.status == 413 or (
        error.status in BAD_REQUEST and bool(_TOO_LONG.search(error.said))
    )


def is_filtered(error: Rejected) -> bool:
    return error.status in BAD_REQUEST and bool(_FILTERED.search(error.said))


def prompt_tokens(reply: Any) -> int:
    """0 if the server does not say."""
    return int((reply.get("usage") or {}).get("prompt_tokens") or 0)


def completion(reply: Any, decoding: Decoding, in_reasoning: bool = False) -> Completion:
    """With 0 for its index. A chat template may end with the tag that opens the reasoning."""
    choice = reply["choices"][0]
    message, ending = choice.get("message") or {}, choice.get("finish_reason")
    if ending in ("content_filter", "refusal") or message.get("refusal"):
        return Completion(0, "", False, refused=True)
    text = with_think_tags(_text(message.get("content") if message else choice["text"]))
    reasoning = _text(message.get("reasoning_content") or message.get("reasoning"))
    if isinstance(parts := message.get("content"), list):  # Mistral's form
        reasoning += "".join(_text(part.get("thinking")) for part in parts)
    if in_reasoning:
        text = OPEN + text
    # Cut here, since a server would also stop at a newline before any text.
    end = decoding.end_of(text)
    return Completion(0, text[:end], end is None and ending == "length", reasoning=reasoning)


def may_be_reasoning(reply: Any) -> bool:
    """It was cut off, and nothing in it tells reasoning from an answer."""
    done = completion(reply, Decoding(1))
    return done.ran_out and not (done.reasoning or OPEN in done.text or CLOSE in done.text)


def likelihood(reply: Any, continuation: str) -> Likelihood:
    """Tokens are counted from the end, since a server may count a BOS among the characters."""
    choice = reply["choices"][0]
    found = choice.get("logprobs") or {}
    if not found.get("tokens") or not choice["text"].endswith(continuation):
        raise InputError("it does not echo log-probabilities, so it cannot score")
    seam = found["text_offset"][-1] + len(found["tokens"][-1]) - len(continuation)
    first = max(n for n, offset in enumerate(found["text_offset"]) if offset <= seam)
    own, best = found["token_logprobs"][first:], found["top_logprobs"][first:]
    greedy = all(mine >= max(top.values()) for mine, top in zip(own, best, strict=True))
    return Likelihood(sum(own), len(own), greedy)


def _text(content: Any) -> str:
    """JSON can spell half of a character, which no file can hold."""
    if isinstance(content, list):
        content = "".join(part.get("text", "") for part in content)
    return (content or "").encode("utf-16", "surrogatepass").decode("utf-16", "replace")
