"""A larger test asks about the scales that are published, wherever it runs."""

import json
from pathlib import Path

from position_bias.cli import main

SCALE = """
description: A test.
lpes:
  kv: {tiny: {model: "tiny:llama", items: 4, limit: 2}}
  baselines_on: []
  strategy: {plain_layers: 0, points: 2, examples: 2, first_population: 2, kept: 2, mutants: 1,
    crossovers: 1, generations: 1}
  studied: {task: kv, model: tiny}
  larger: {kv: 3}
  control_points: [2]
  only: [kv, kv_larger]
"""


def test_unpublished_tests_the_published_scales_without_searching(command):
    Path("own.yaml").write_text(SCALE)
    scale = "--scale", "own.yaml"
    code, output = command(main, "lpes", "reproduce", "kv", *scale, "--results", "there")
    assert code == 0, output
    command(main, "publish", *scale, "--from", "there")
    published = Path("results/published/own/runs").glob("*/*.json")
    (fit,) = (path for path in published if '"posbias.fit"' in path.read_text())
    record = json.loads(fit.read_text())
    record["result"]["scales"] = [1.0, 1.0, 1.234]  # as another commit's search might end
    fit.write_text(json.dumps(record))

    assert command(main, "lpes", "reproduce", "kv_larger", *scale, "--unpublished")[0] == 0
    records = [json.loads(path.read_text()) for path in Path("results/runs").glob("*/record.json")]
    fits = [own["result"]["scales"] for own in records if own["procedure"] == "posbias.fit"]
    assert fits == [[1.0, 1.0, 1.234]]
    assert "Added 2 runs" in command(main, "publish", *scale)[1]
