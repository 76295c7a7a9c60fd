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
  grids:  # both go up to about 4,000 tokens
    length_grid:
      task: {<<: *longer_lists, limit: 15, scoring: guarded}
      items: [12, 30, 100, 300]
    length_grid_facts:
      task: {<<: *longer_lists, task_class: facts, limit: 25, max_new_tokens: 16, scoring: guarded}
      items: [16, 40, 90, 180, 360]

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
  uniform: true
  routers: &routers
    recipe: {steps: 7, batch_size: 8, learning_rate: 1.0e-4}
  strategy: &strategy {examples: 32, first_population: 12, kept: 6, mutants: 10, crossovers: 2, generations: 4}
  studied: {task: kv, model: SmolLM2-135M-Instruct}
  control_points: [2, 4, 6]
  analysed_prompts: 20
  timed_tokens: 8
  # In the tests on 100 lists, a list's paired difference has a standard deviation of 10 to 25
  # points. With 25, a lead of 3 shows four times in five from about 620 lists on, and 700 leave a
  # margin. The times' ratios vary by 7%, so 100 prompts tell 1.03 from the claim's 1.05. The
  # distances' differences vary by 0.44, so 600 prompts show one of 0.05.
  larger: {kv: 700, control_points: 700, curve_type: 700, speed: 100, representation: 600}
  carry_over:
    lists of 24 pairs: {<<: *lists, items: 24, limit: 700}
    NQ with 5 short passages:  # as in position_bias's nq_windows, which shares the base model's run
      <<: *lists
      data: nq-oracle
      test_split_only: true
      items: 5
      passage_window: 40
      positions: [1, 3, 5]
      limit: 700
      max_new_tokens: 32
      dtype: bfloat16
  only:
    [kv, kv_larger, control_points, control_points_larger, curve_type, curve_type_larger, carry_over,
     speed, speed_larger, representation, representation_larger, curves, fitness, attention]

pos2distill:
  scope: SmolLM2-135M-Instruct; R1 on 60 lists of 12 pairs or 600 questions of NQ, and R2 on 60 generated questions
  models:
    SmolLM2-135M: {model: HuggingFaceTB/SmolLM2-135M-Instruct, revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac}
    SmolLM2-1.7B: {model: HuggingFaceTB/SmolLM2-1.7B-Instruct, revision: 31b70e2e869a7173562077fd711b654946d38674}
  r1: &teaching
    questions: 60
    recipe: {epochs: 1, batch_size: 8, micro_batch: 8, learning_rate: 5.0e-5, schedule: cosine, warm_up: 0.05, beta2: 0.95}
  r2: *teaching
  r1_seeds: [0, 1, 2]
  routers:
    recipe: {steps: 7, batch_size: 8, learning_rate: 1.0e-4}
  tables:
    table1: &both
      models: [SmolLM2-135M]
      retrieval:
        12 pairs: &twelve {items: 12, limit: 100}
      reasoning:
        boxes: {items: 12, limit: 60, placements: [[0, 1], [10, 11], [0, 6], [4, 10], [6, 0], [10, 4]]}
    table2:
      models: [SmolLM2-135M]
      retrieval: {"12": *twelve, "24": {items: 24, limit: 50}}
    table3: *both
    table5: *both
    table6: *both
    # The window, the teacher's position, the rate and the batch were chosen on NQ's search split.
    # There 250 questions told a gain in the mean to within 2.8 to 4.2 points, and a change in the
    # last place's lead to within 5.6. So 700 show a gain of 2.4 to 3.6 points 4 times in 5, and
    # the 127 with Contriever's distractors a change in the lead of 11. The measure is accuracy.
    # The gold-alone teacher becomes the default on passages if its mean beats R1's beyond noise.
    teachers:
      models: [SmolLM2-135M]
      retrieval:
        NQ: &windows
          {data: nq-oracle, items: 5, passage_window: 40, positions: [1, 3, 5], limit: 700, max_new_tokens: 32, dtype: bfloat16}
        NQ with Contriever's distractors: {<<: *windows, data: nq-20, limit: 127}
      train_on: {NQ with Contriever's distractors: NQ}
      r1:  # each training sees 2,400 prompts
        questions: 600
        teacher_position: 5
        recipe: {steps: 150, batch_size: 16, learning_rate: 3.0e-5, schedule: linear, steps_per_checkpoint: 25}
      seeds: {Pos2Distill: [0, 1], "KL, gold alone": [0, 1]}
    # In a trial on 60 questions the first place led by 13 points. 200 show that 9 times in 10. The
    # trial chose this model, and its questions may be our first 60, so the findings also give the
    # lead on the other 140.
    table7:
      models: [SmolLM2-1.7B]
      methods: [base]
      retrieval:
        NQ with 10 of Contriever's passages:
          {<<: *windows, data: nq-20, items: 10, positions: [1, 5, 10], limit: 200, max_new_tokens: 64, test_split_only: false}
    table10: *both
    table12:
      models: [SmolLM2-135M]
      reasoning:
        MuSiQue:
          {data: musique-dev, items: 6, limit: 30, max_new_tokens: 128, placements: [[0, 1], [4, 5], [0, 4], [4, 0]]}
    figure5: {<<: *both, sizes: [75, 300], methods: [Pos2Distill]}

# These set-ups were fixed on validation people, with `split: val`.
where_is_answer:
  scope: Llamas from scratch on 230 invented people, and SmolLM2-135M-Instruct on 26 and on 150 film articles
  tables:
    table1:
      subjects:
        Llama from scratch: &scratch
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
          dropout: 0.5
          max_new_tokens: 4
          documents: 40
        SmolLM2-135M:
          start: {model: HuggingFaceTB/SmolLM2-135M-Instruct, revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac}
          data: {people: {train: 6, val: 0, test: 20, asked_as: completion}}
          recipe:
            {steps: 140, batch_size: 8, micro_batch: 8, learning_rate: 5.0e-4, schedule: linear, warm_up: 0.05, beta2: 0.95, steps_per_checkpoint: 50}
          dropout: 0.5
          max_new_tokens: 6
          documents: 20
          seeds: [0]
    table2:
      subjects:
        2 layers of 64: *scratch
        3 layers of 128: {<<: *scratch, start: {layers: 3, width: 128}}
      recipes: [AR]
    figure4: &swaps {subjects: {Llama from scratch: *scratch}, recipes: [AR, D-AR], sizes: [1, 3, 5]}
    figure6a: *swaps
    figure6c: {<<: *swaps, recipes: [AR], sizes: [1, 5]}
    figure7: {subjects: {Llama from scratch: *scratch}, sizes: [5, 15, 25, 35]}
    figureK: {subjects: {Llama from scratch: *scratch}}
    tableF: {subjects: {Llama from scratch: *scratch}, recipes: [D-AR, D-AR + Shuffle + Attn Drop]}
    # The set-up is that of a trial on the set `films`, and was not tuned on these. There, 48 films
    # gave a gain in binding within ±0.6 nats, and D-AR's lead over Shuffle within ±0.8. So 126 films
    # give ±0.4 and ±0.5, a little more with our cautious interval, which decides the trial's 2.3
    # (D-AR over AR) and 1.5 (over Shuffle). One position has half of the films and a quarter of the
    # questions: about ±1, for gains of 1.5 or more. The swap pairs some 250 questions: about ±0.7,
    # so a nil effect rules out the 1 nat that its claim asks for, and a loss of 2 shows it.
    table1_films:
      subjects: &films
        SmolLM2-135M:
          start: {model: HuggingFaceTB/SmolLM2-135M-Instruct, revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac, dtype: bfloat16}
          data: {films: {film_set: films_train, first_sentences: 4, train: 24, test: 126}}
          recipe: {epochs: 14, batch_size: 8, micro_batch: 8, learning_rate: 3.0e-4, schedule: linear, steps_per_checkpoint: 150}
          binding: true
          sampled: false
          max_new_tokens: 24
          documents: 48
          seeds: [0]
    swap_films: {subjects: *films, recipes: [AR]}
    figure6a_films: {subjects: *films, recipes: [AR], sizes: [1, 4]}  # the same two trainings

position_bias:
  task: *lists
  strategy: *strategy
  teaching: *teaching
  routers: *routers
  text: nq-oracle
  methods: [pi, lpes, sft, anchored-sft, pos2distill, pos2distill+lpes, ms-poe, moice, buckets]
  others:
    nq_windows:  # the cures that train no weights, on the questions of pos2distill's `teachers`
      task:
        <<: *windows
        model: HuggingFaceTB/SmolLM2-135M-Instruct
        revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac
        test_split_only: true
      methods: [repeat-question, top-k, reorder, rerank, vote, uniform, lpes, attention-sort]
      strategy: {<<: *strategy, examples: 48}
