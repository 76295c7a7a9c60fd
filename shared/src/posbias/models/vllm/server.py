"""vLLM's OpenAI-compatible server, with a model under RoPE scales."""

import asyncio
import json
import signal
from argparse import Namespace
from collections.abc import Sequence
from tempfile import TemporaryDirectory
from uuid import uuid4

from vllm.engine.protocol import EngineClient
from vllm.entrypoints.common.cli_args import (
    init_parser_plugin,
    make_arg_parser,
    validate_parsed_serve_args,
)
from vllm.entrypoints.common.startup import cli_env_setup
from vllm.entrypoints.launchers.api_server.entry import build_and_serve, build_async_engine_client
from vllm.entrypoints.launchers.launcher import setup_server
from vllm.logger import configure_logging_from_args
from vllm.utils.argparse_utils import FlexibleArgumentParser

from posbias.console import say
from posbias.errors import InputError
from posbias.models.interface import Likelihood, Source
from posbias.models.loading import load_tokenizer, was_converted
from posbias.models.vllm.options import engine_options
from posbias.models.vllm.scoring import (
    TRIAL_SCALE,
    TRIAL_TEXT,
    check_scales_work,
    likelihood,
    scoring_request,
)

NEEDED = ("model", "model_impl", "worker_cls")  # a user's options cannot replace these


def serve(source: Source, scales: Sequence[float], more: Sequence[str]) -> None:
    """`more` are options of `vllm serve`. No request is taken before the scales are in place."""
    cli_env_setup()
    options = engine_options(source, scaled=True)
    own = []
    for name, value in options.items():
        spelt = json.dumps(value) if isinstance(value, dict) else str(value)
        option = f"--{name.replace('_', '-')}"
        own.append(option if value is True else f"{option}={spelt}")
    args = make_arg_parser(FlexibleArgumentParser(prog="posbias serve")).parse_args([*own, *more])
    if changed := [name for name in NEEDED if getattr(args, name) != options[name]]:
        raise InputError(f"--{changed[0].replace('_', '-')} cannot be changed under RoPE scales")
    args.additional_config |= options["additional_config"]
    configure_logging_from_args(args)
    validate_parsed_serve_args(args)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # or the engine would outlive us
    tokenizer = load_tokenizer(source.model, source.revision)
    with TemporaryDirectory() as mended:
        if was_converted(tokenizer) and not args.tokenizer:
            tokenizer.save_pretrained(mended)
            args.tokenizer = mended
        asyncio.run(_serve(args, list(scales), tokenizer(TRIAL_TEXT).input_ids))


async def _serve(args: Namespace, scales: list[float], trial: list[int]) -> None:
    address, socket = setup_server(args, reuse_port=False)
    init_parser_plugin(args)
    with socket:
        async with build_async_engine_client(args) as engine:
            trials = []
            for scale in (1.0, TRIAL_SCALE, 1.0):
                await _set_scales(engine, [scale] * len(scales))
                trials.append(await _score(engine, trial))
            check_scales_work(*trials)
            await _set_scales(engine, scales)
            say("The RoPE scales reach the model, and are in place")
            shutdown = await build_and_serve(engine, address, socket, args)
        await shutdown


async def _set_scales(engine: EngineClient, scales: list[float]) -> None:
    await engine.collective_rpc("set_rope_scales", args=(scales,))
    if not await engine.reset_prefix_cache():
        raise RuntimeError("vLLM's prefix cache is still in use, and cannot be reset")


async def _score(engine: EngineClient, ids: list[int]) -> Likelihood:
    request = scoring_request(ids[:1], ids[1:])
    outputs = [output async for output in engine.generate(*request, request_id=uuid4().hex)]
    return likelihood(outputs[-1], ids[1:])
