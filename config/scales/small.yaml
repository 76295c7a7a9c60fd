format: 1
description: Small models, with enough samples to judge the claims. This is not the papers' protocol.

posbias:
  sweeps:
    SmolLM2-135M-Instruct, 12 pairs: &lists
      model: HuggingFaceTB/SmolLM2-135M-Instruct
      revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
      items: 12
      limit: 100
    SmolLM2-360M-Instruct, 30 pairs: &longer_lists
      model: HuggingFaceTB/SmolLM2-360M-Instruct
      revision: a10cc1512eabd3dde888204e902eca88bddb4951
      items: 30
      limit: 100
    SmolLM2-135M-Instruct, NQ with 5 passages:
      model: HuggingFaceTB/SmolLM2-135M-Instruct
      revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
      data: nq-oracle
      test_split_only: true
      items: 5
      positions: [1, 3, 5]
      limit: 50
      max_new_tokens: 32

emergence_theory:
  steps: 20000
  seeds: [0, 1, 2]
  depths: [2]
  only: [figure3, figure4, figure5, figure9, figure10]

lpes:
  kv:
    SmolLM2-135M-Instruct: *lists
    SmolLM2-360M-Instruct: *longer_lists
  baselines_on: [SmolLM2-135M-Instruct]
  routers:
    recipe: {steps: 7, batch_size: 8, learning_rate: 1.0e-4}
  strategy: {examples: 32, first_population: 12, kept: 6, mutants: 10, crossovers: 2, generations: 4}
  studied: {task: kv, model: SmolLM2-135M-Instruct}
  control_points: [2, 4, 6]
  analysed_prompts: 20
  timed_tokens: 8
  only: [kv, speed, curve_type, control_points, representation, curves, fitness, attention]
