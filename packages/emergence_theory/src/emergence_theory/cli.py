"""The `emergence-theory` command."""

from pathlib import Path
from typing import Annotated

from typer import Option

from emergence_theory.network.setup import (
    GAPS,
    PROTOCOL,
    Answers,
    DataScale,
    Encoding,
    Omega,
    Setup,
    Vocabulary,
)
from posbias.cli.options import Options, OutFolder, SeedOption, new_app, with_options
from posbias.cli.reproduce import reproduce_command
from posbias.console import run_command
from posbias.output_folder import check_inputs_stay, check_output, owning

app = new_app("Why masks, depth and encodings cause position bias (Wu et al., ICML 2025).")
app.command("reproduce")(reproduce_command("emergence_theory"))

EncodingOption = Annotated[
    Encoding, Option(help="The positional encoding. decay is the decay mask.")
]


class TrainOptions(Options):
    out: OutFolder
    depth: Annotated[int, Option(min=1, help="Attention layers.")] = PROTOCOL.depth
    encoding: EncodingOption = PROTOCOL.encoding
    mask: Annotated[str, Option(help="full, causal, window:W or prefix:K.")] = PROTOCOL.mask
    residual: Annotated[bool, Option(help="Add a layer's input to its output.")] = PROTOCOL.residual
    steps: Annotated[int, Option(min=0, help="Steps of 128 sequences each.")] = PROTOCOL.steps
    seed: SeedOption = 0
    answers: Annotated[Answers, Option(help="The answer's place in training.")] = PROTOCOL.answers
    vocabulary: Annotated[
        Vocabulary, Option(help="Items are noisy, or one fixed vector per class.")
    ] = PROTOCOL.vocabulary
    data_scale: Annotated[
        DataScale,
        Option(help="Set the data's std to 1/64, as the authors' code does, or its variance."),
    ] = PROTOCOL.data_scale
    middle: Annotated[
        int, Option(min=4, max=5, help="The middle item: 5 in the authors' code, 4 in their paper.")
    ] = PROTOCOL.middle
    test_omega: Annotated[
        Omega, Option(help="Whether a fixed vocabulary's shared vector is redrawn for the test.")
    ] = PROTOCOL.test_omega
    test_sequences: Annotated[
        int, Option(min=1, help="Test sequences for each side of each gap.")
    ] = PROTOCOL.test_sequences


@app.command()
@with_options
def train(options: TrainOptions) -> None:
    """Train one network and print its three gaps. Run it again to resume."""
    out = options.out
    check_output(out, "emergence-theory train", {"mask": options.mask})

    from emergence_theory.experiments.cells import gap_and_variance
    from emergence_theory.experiments.grid import TRAIN
    from posbias.experiments.runs.run import Run
    from posbias.experiments.runs.store import RunStore
    from posbias.reports.text_tables import write_csv
    from posbias.settings import given_fields, validate

    setup = validate(Setup, given_fields(Setup, options))
    run = Run(TRAIN, setup, options.seed, job="train")
    store = RunStore(out)
    with owning(out, "emergence-theory train"):
        store.complete([run])
    (record,) = store.lookup([run])
    rows = [{"gap": gap, "value": gap_and_variance(record, gap)[0]} for gap in GAPS]
    write_csv(out / "gaps.csv", rows)
    for row in rows:
        print(f"{row['gap']:<12} {row['value']: .4f}")


@app.command()
def predict(
    encoding: EncodingOption = "none",
    mask: Annotated[
        str, Option(help="full, causal, window:W, prefix:K, or a file with a matrix of 0 and 1.")
    ] = "causal",
    depth: Annotated[int, Option(min=1, max=1000, help="Attention layers.")] = 2,
    length: Annotated[
        int | None, Option(min=2, max=8192, help="Tokens. Default: 17, or a mask file's own.")
    ] = None,
    residual_share: Annotated[
        float, Option(min=0, max=1, help="The share of a layer's output that skips attention.")
    ] = 0.0,
    decay: Annotated[
        float | None, Option(help="The decay mask's strength m. Default: −ln 0.8.")
    ] = None,
    rope_base: Annotated[float, Option(help="The base of RoPE and of the sinusoids.")] = 10_000.0,
    head_size: Annotated[int, Option(min=2, max=1024)] = 64,
    strength: Annotated[float, Option(help="The score at distance 0 under RoPE.")] = 4.0,
    out: Annotated[Path, Option(help="The folder to write to.")] = Path(),
) -> None:
    """Draw the bias to expect from an architecture alone, into prediction.{csv,svg,pdf}."""
    check_inputs_stay({"mask": mask}, out.glob("prediction.*"))

    from emergence_theory.encodings import DECAY
    from emergence_theory.theory.prediction_files import named_or_read, write_prediction
    from emergence_theory.theory.rollout import predict as predict_shares

    shares = predict_shares(
        named_or_read(mask, length),
        depth=depth,
        encoding=encoding,
        residual=residual_share,
        decay=DECAY if decay is None else decay,
        base=rope_base,
        head_size=head_size,
        strength=strength,
    )
    title = f"mask {mask}, encoding {encoding}, depth {depth}, residual share {residual_share:g}"
    print(write_prediction(out, title, shares))


def main() -> None:
    run_command(app)
