format: 1
description: Tiny random models and a few steps, offline. It tests the code, and its numbers mean nothing.
judge_claims: false

posbias:
  sweeps:
    tiny Llama, 6 pairs: {model: "tiny:llama", items: 6, limit: 4}
    tiny Qwen2, 3 UUID pairs, chat, scaled:
      model: "tiny:qwen2"
      kv_form: uuid
      items: 3
      limit: 2
      chat: true
      max_new_tokens: 6
      rope_scales: [1.0, 1.2, 1.5]
  grids:
    length_grid:
      task: {model: "tiny:llama", task_class: facts, limit: 2, max_new_tokens: 2, scoring: guarded}
      items: [4, 6]

emergence_theory:
  steps: 4
  long_steps: 6
  test_sequences: 50
  seeds: [0]
  depths: [2]

lpes:
  kv:
    tiny Llama: &llama {model: "tiny:llama:6", items: 4, limit: 2, max_new_tokens: 3}
  # Lists stand in for passages, of which there are none offline.
  mdqa:
    tiny Llama: {<<: *llama, items: 3}
    tiny Qwen2: {<<: *llama, model: "tiny:qwen2:7", items: 3}
  long_context:
    tiny Llama: {<<: *llama, items: 6}
  baselines_on: [tiny Llama]
  uniform: true
  routers: &routers
    recipe: {steps: 2, batch_size: 2, learning_rate: 1.0e-4}
  strategy: &strategy
    {examples: 3, first_population: 3, kept: 2, mutants: 1, crossovers: 1, generations: 1, gradient_steps: 2}
  studied: {task: mdqa, model: tiny Llama}
  control_points: [2, 4]
  repeats: 2
  analysed_prompts: 2
  timed_tokens: 2
  ms_poe_columns: {kv: [1, 2, 4], mdqa: [1, 3]}
  benchmarks: {stand_in: true, context: 900, new_tokens: 3}
  carry_over: {lists of 6 pairs: {<<: *llama, items: 6}}
  larger: {kv: 3}
  few_jobs: true

pos2distill:
  scope: tiny models, which are taught their own wrong answers
  models:
    tiny Llama: {model: "tiny:llama"}
  checkpoints:
    tiny Llama +other: {model: "tiny:qwen2"}
  r1: &teaching
    {questions: 2, k: 2, keep_wrong: true, recipe: {epochs: 1, batch_size: 3, learning_rate: 1.0e-3}}
  r2: *teaching
  routers:
    recipe: {steps: 2, batch_size: 2, learning_rate: 1.0e-4}
  pear: {heads: 2, probes: [[2, 4]], steps: 2, batch_size: 2, tokens: 4}
  analysed_questions: 2
  few_jobs: true
  tables:
    table1: &both
      models: [tiny Llama]
      retrieval:
        lists: &short {items: 4, limit: 2, max_new_tokens: 3}
      reasoning:
        boxes: {items: 4, limit: 2, max_new_tokens: 3, placements: [[0, 1], [2, 3], [0, 2], [3, 1]]}
    table2: &lengths
      models: [tiny Llama]
      retrieval: {"4": *short, "6": {<<: *short, items: 6}}
    table3: *both
    table4: {<<: *both, reasoning: {boxes: *short}}
    table5: *both
    table6: *both
    table7: *both
    table8: *both
    table9: *both
    table10: {<<: *both, methods: [base, PI, Ms-PoE, Attention Buckets, MoICE, PEAR, Pos2Distill]}
    table12: *both
    table13: {<<: *lengths, sizes: [4, 6]}
    teachers: {<<: *both, methods: [base, Pos2Distill, KL, "KL, gold alone"]}
    figure1: *both
    figure5: {<<: *both, sizes: [3, 6], methods: [Pos2Distill, KL]}
    figure6: {<<: *both, sizes: [0, 1, 2]}
    figure7: *both
    figure8: *both
    figure9: *both

where_is_answer:
  scope: tiny models and six people, for two steps
  paraphrases: {model: "tiny:llama"}
  paraphrase_tokens: 4
  few_jobs: true
  tables:
    table1: &people
      subjects:
        tiny Llama: &subject
          start: {model: "tiny:llama:1"}
          data: {people: &six {train: 4, val: 0, test: 2, facts: 3}}
          recipe: {steps: 2, batch_size: 4, micro_batch: 4, learning_rate: 1.0e-3}
          wording: authors
          max_new_tokens: 2
          seeds: [0]
    table2: *people
    figure4: &swaps {<<: *people, sizes: [1, 3]}
    figure5: *swaps
    figure6a: *swaps
    figure6b: *swaps
    figure6c: &longer {<<: *swaps, recipes: [AR]}
    figure7: {<<: *people, sizes: [10, 20]}
    figure8:
      subjects: {tiny Llama: {<<: *subject, data: {people: {<<: *six, asked_as: yes-no}}}}
      recipes: [AR]
    figureF: *people
    figureG: *people
    figureH:
      subjects:
        from scratch:
          {<<: *subject, start: {layers: 1, width: 32}, data: {people: {<<: *six, facts_about: codes}}}
    figureI: *longer
    figureJ: *people
    figureK: {<<: *people, sizes: [0.1, 0.2]}
    tableC: {<<: *people, sizes: [3]}
    tableD: *people
    tableE: {<<: *people, recipes: [AR, AR + paraphrases]}
    tableF: {<<: *people, recipes: [D-AR, D-AR + Shuffle + Attn Drop]}
    text: *people

position_bias:
  methods:
    [repeat-question, top-k, reorder, pi, uniform, lpes, attention-sort, sft, pos2distill, pos2distill+lpes, ms-poe, moice, buckets]
  task: *llama
  strategy: *strategy
  teaching: *teaching
  routers: *routers
  few_jobs: true
