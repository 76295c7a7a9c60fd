"""A scales file: `{"format": 1, "scales": [one number a layer]}`. Other keys are left alone."""

from difflib import get_close_matches
from pathlib import Path

from posbias.errors import InputError
from posbias.files import check_format, read_json

FORMAT = 1


def read_scales(path: Path) -> tuple[float, ...]:
    content = read_json(path)
    if not isinstance(content, dict):
        raise InputError(f"{path}: expected an object with the key 'scales'")
    check_format(path, content.get("format", 1), FORMAT)
    if "scales" not in content:
        near = get_close_matches("scales", content, n=1)
        raise InputError(f"{path}: 'scales' is missing" + (f"; is it {near[0]!r}?" if near else ""))
    scales = content["scales"]
    if not isinstance(scales, list) or not scales:
        raise InputError(f"{path}: 'scales' must be a list with one number a layer")
    for layer, scale in enumerate(scales, 1):
        if type(scale) not in (int, float) or not 0 < scale < 1e30:
            raise InputError(f"{path}: scale {layer} is {scale!r}, and not a positive number")
    return tuple(map(float, scales))
