format: 1
description: A test of each paper's central claim, in minutes on a laptop. Only the theory paper's row follows its paper's protocol.

posbias:
  sweeps:
    SmolLM2-135M-Instruct, 12 pairs: &lists
      model: HuggingFaceTB/SmolLM2-135M-Instruct
      revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
      items: 12
      # LPES gains about 5 points at `small`, with a standard deviation of 27 over the lists.
      # So many lists show that gain 9 times in 10.
      limit: 300

emergence_theory:
  seeds: [0]
  depths: [2]
  encodings: [none]
  only: [figure4]

lpes:
  kv:
    SmolLM2-135M-Instruct: *lists
  baselines_on: []
  strategy: {examples: 16, first_population: 8, kept: 4, mutants: 6, crossovers: 2, generations: 1}
  studied: {task: kv, model: SmolLM2-135M-Instruct}
  only: [kv, curves]

pos2distill:
  scope: R1 on SmolLM2-135M-Instruct with 24 lists of 12 pairs, K = 2 and one epoch; 40 held out
  models:
    SmolLM2-135M: {model: HuggingFaceTB/SmolLM2-135M-Instruct, revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac}
  r1:
    questions: 24
    k: 2
    recipe: {epochs: 1, batch_size: 4, micro_batch: 4, learning_rate: 5.0e-5, schedule: cosine, beta2: 0.95}
  tables:
    table1:
      models: [SmolLM2-135M]
      retrieval: {12 pairs: {items: 12, limit: 40}}
      methods: [base, Pos2Distill]

where_is_answer:
  scope: a Llama of 2 layers from scratch, on 230 invented people with five codes each; one seed
  tables:
    table1:
      recipes: [AR, D-AR]
      subjects:
        Llama from scratch:
          start: {layers: 2, width: 64}
          data: {people: {facts_about: codes, code_letters: 2, train: 150, val: 40, test: 40}}
          recipe:
            steps: 1500
            batch_size: 64
            micro_batch: 64
            learning_rate: 5.0e-3
            schedule: linear
            warm_up: 0.02
            beta2: 0.98
            weight_decay: 0.1
            steps_per_checkpoint: 500
          max_new_tokens: 4
          documents: 40
          seeds: [0]
