format: 1
description: Small models, with enough samples to judge the claims. This is not the papers' protocol.

posbias:
  sweeps:
    SmolLM2-135M-Instruct, 12 pairs:
      model: HuggingFaceTB/SmolLM2-135M-Instruct
      revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
      items: 12
      limit: 100
    SmolLM2-360M-Instruct, 30 pairs:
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
