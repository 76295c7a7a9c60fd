# Chooses how to train on film articles, with AR alone and on the validation films. Of the set-ups
# that memorise the articles (perplexity below 1.1), the one with the likeliest answers is taken.
#
#     uv run position-bias where-is-answer reproduce --scale studies/films_set_up.yaml
format: 1
description: Set-ups for film articles, on the validation films.

where_is_answer:
  scope: SmolLM2-135M-Instruct on 16 or 32 film articles
  split: val
  tables:
    table1_films:
      recipes: [AR]
      subjects:
        8 films for 20 epochs at 3e-4: &defaults
          start: {model: HuggingFaceTB/SmolLM2-135M-Instruct, revision: 12fd25f77366fa6b3b4b768ec3050bf629380bac}
          data: {films: {train: 8, val: 8}}
          recipe: &recipe
            {epochs: 20, batch_size: 8, micro_batch: 8, learning_rate: 3.0e-4, schedule: linear, steps_per_checkpoint: 50}
          sampled: false
          max_new_tokens: 24
          documents: 8
          seeds: [0]
        24 films for 8 epochs at 3e-4: &more_questions
          <<: *defaults
          data: {films: {train: 24, val: 8}}
          recipe: {<<: *recipe, epochs: 8}
        24 films for 8 epochs at 1e-4:
          <<: *more_questions
          recipe: {<<: *recipe, epochs: 8, learning_rate: 1.0e-4}
