"""`posbias probe`"""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

from posbias.cli import options
from posbias.output_folder import check_output, owning

COMMAND = "posbias probe"


@options.sharing(options.of_questions, options.of_scoring, options.of_model, options.of_server)
def probe(
    model: options.ModelOption,
    out: options.OutFolder,
    items: Annotated[
        str | None,
        Option(
            help="Pairs or passages in a prompt, or several lengths, as in 5,10,20. "
            "Default: 12 pairs, or as many passages as the file gives, or else 10."
        ),
    ] = None,
    tokens: Annotated[
        str | None, Option(help="Lengths in tokens, as in 2k,8k,32k, in place of --items.")
    ] = None,
    positions: Annotated[
        str | None, Option(help="Where to put the answer, as in 1,5,10. Default: five even steps.")
    ] = None,
    limit: Annotated[int, Option(min=1, help="Ask at most this many questions.")] = 100,
    rope_scales: Annotated[
        Path | None, Option(help="A JSON file with one RoPE scale per layer.")
    ] = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Only write prompts.jsonl, without loading the weights.")
    ] = False,
    seed: options.SeedOption = 0,
    batch_size: Annotated[
        int, Option(min=1, help="Decode at most this many prompts together.")
    ] = 64,
    backend: options.BackendOption = "transformers",
    **shared: Any,
) -> None:
    """Measure a model's accuracy by the position of the answer. Run it again to resume."""
    given = dict(locals(), **shared)
    check_output(out, COMMAND, given)

    from posbias.cli.probing import Probe

    probe = Probe(given)
    with owning(out, COMMAND):
        print(probe.write_prompts(out) if dry_run else probe.measure(out).write(out))
