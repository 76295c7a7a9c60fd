"""`posbias serve`"""

from pathlib import Path
from typing import Annotated

from typer import Context, Option

from posbias.cli import options


def serve(
    context: Context,
    model: options.ModelOption,
    rope_scales: Annotated[Path, Option(help="A JSON file with one RoPE scale per layer.")],
    host: Annotated[
        str, Option(help="The address to listen on. 0.0.0.0 admits other machines.")
    ] = "127.0.0.1",
    port: Annotated[int, Option(min=1, max=65535)] = 8000,
    revision: options.RevisionOption = None,
    dtype: options.DtypeOption = "auto",
) -> None:
    """Serve a model under a scales file, with vLLM. Further options go to `vllm serve`."""
    from posbias.models.interface import Source
    from posbias.models.loading import choose_device, choose_dtype
    from posbias.models.scales_file import read_scales
    from posbias.models.vllm.options import require_vllm
    from posbias.settings import validate

    scales = read_scales(rope_scales)
    require_vllm()
    scales.check_stored(model, revision)

    from posbias.models.vllm import server

    dtype_name = choose_dtype(dtype, choose_device())
    source = validate(Source, {"model": model, "revision": revision, "dtype": dtype_name})
    server.serve(source, scales.scales, [f"--host={host}", f"--port={port}", *context.args])
