format: 1
description: Each paper's central comparison, by its own protocol, on one 7B model and with one seed.
cheapest_first: true

# Every run here is also a run of paper.yaml, which a test checks.

emergence_theory:
  seeds: [0]
  depths: [2]
  only: [figure4]

lpes:
  kv:
    Vicuna-7B:
      {model: lmsys/vicuna-7b-v1.5, dtype: bfloat16, kv_form: uuid, template: kv-template, items: 50, limit: 500}
  baselines_on: []
  strategy: {mode: faithful, examples: 200, span: [1.0, 2.5], start: 1.5, try_no_scaling: false}
  studied: {task: kv, model: Vicuna-7B}
  only: [kv]

pos2distill:
  scope: R1 on Mistral-7B and NQ, with the paper's data and recipe; one seed
  models:
    Mistral-7B: {model: mistralai/Mistral-7B-Instruct-v0.3, dtype: bfloat16}
  r1:
    recipe:
      epochs: 2
      batch_size: 32
      learning_rate: 3.0e-6
      schedule: cosine
      warm_up: 0.05
      beta2: 0.95
      weight_decay: 0.01
      micro_batch: null  # as many as fit
      zero: 3
      activation_checkpointing: true
      steps_per_checkpoint: 30
  tables:
    table1:
      models: [Mistral-7B]
      retrieval:
        NQ:
          data: nq-20
          test_questions: [last, 500]
          template: qa-template
          shuffle_distractors: true
          items: 20
          positions: [1, 5, 10, 15, 20]
          limit: 500
      methods: [base, Pos2Distill]

where_is_answer:
  scope: AR and D-AR on Llama-2 7B and Wiki2023+, with the paper's recipe; one seed
  tables:
    table1:
      recipes: [AR, D-AR]
      subjects:
        Llama-2 7B:
          start: {model: meta-llama/Llama-2-7b-chat-hf, dtype: bfloat16}
          data: {published: wiki2023}
          wording: authors
          max_new_tokens: 256
          recipe:
            steps: 3000
            batch_size: 256
            learning_rate: 1.0e-5
            schedule: linear
            micro_batch: null
            zero: 3
            activation_checkpointing: true  # or two GPUs hold only one sample a pass
            steps_per_checkpoint: 500
          seeds: [0]
