"""Lists and objects that were saved as text: in JSON, or as Python and NumPy print them."""

import ast
import re
from contextlib import suppress

from posbias.errors import InputError
from posbias.json_text import AS_TYPED

_STRUCTURE = re.compile(
    r"""\[ \s*+ ( (["'{\[] | \(["'{] | [\w.]+\(([\["']|\w+=) | (nan|None|null)(?=[,\]])) .* )? \]
      | \{ \s*+ ["'] .* \}""",
    re.DOTALL | re.VERBOSE,
)
_TUPLE = re.compile(r"""(\(\s*+["'{]|array\(\[).*\)""", re.DOTALL)  # or a passage that starts so
_NUMBERS = re.compile(r"\[[-\d.,\s]+\]")
_TOKEN = re.compile(
    r"""( '(?:[^'\\]|\\.)*+'? | "(?:[^"\\]|\\.)*+"? | [])}]
        | (?<![\w.])(-?\d[\d.]*+(?:e[-+]?\d+)?) )
        (\s++(?=["'{\[(\w-]))?""",
    re.DOTALL | re.VERBOSE,
)
_NAMES = {"true": True, "false": False, "null": None, "nan": None, "NaN": None}


def opened(value: object, field: str, may_be_text: bool = False) -> object:
    """The list or object that a text spells. A broken one is refused, unless it `may_be_text`."""
    if not isinstance(value, str):
        return value
    text = value.strip()
    is_certain = _STRUCTURE.fullmatch(text) or (field.endswith("s") and _NUMBERS.fullmatch(text))
    if is_certain or _TUPLE.fullmatch(text):
        with suppress(ValueError, RecursionError):
            return AS_TYPED.decode(text)
        with suppress(ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
            found = _literal(ast.parse(_TOKEN.sub(_as_python, text), mode="eval").body)
            return value if isinstance(found, str) else found
    if is_certain and not may_be_text:
        cause = 'looks like a list or an object, but is not valid; write ["a", "b"]'
        raise InputError(f"{field!r} {cause}")
    return value


def _as_python(token: re.Match[str]) -> str:
    """Numbers are quoted to stay as typed, and NumPy's lists get their commas."""
    return (repr(token[2]) if token[2] else token[1]) + ("," if token[3] else "")


def _literal(node: ast.expr | None) -> object:
    """Nothing is run. `array([1])` stands for its argument, and `Document(a=1)` for an object."""
    match node:
        case ast.Constant(str() | bool() | None as constant):
            return constant
        case ast.Name(name) if name in _NAMES:
            return _NAMES[name]
        case ast.List(items) | ast.Tuple(items):
            return list(map(_literal, items))
        case ast.Dict(keys, values):
            return {str(_literal(k)): _literal(v) for k, v in zip(keys, values, strict=True)}
        case ast.Call(args=[first, *_]):
            return _literal(first)
        case ast.Call(keywords=keywords):
            return {keyword.arg: _literal(keyword.value) for keyword in keywords}
    raise ValueError
