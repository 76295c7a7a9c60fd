format: 1
description: The papers' own models, data and settings.

emergence_theory:
  seeds: [0, 1, 2, 3, 4]

# The paper does not give its search settings, its Qwen variant or its long-context task.
# packages/lpes/README.md lists what is assumed.
lpes:
  kv:
    Vicuna-7B: &lists
      model: lmsys/vicuna-7b-v1.5
      dtype: bfloat16
      kv_form: uuid
      template: kv-template
      items: 50
      limit: 500
    StableBeluga-7B: {<<: *lists, model: stabilityai/StableBeluga-7B}
    Qwen2.5-7B: {<<: *lists, model: Qwen/Qwen2.5-7B-Instruct, items: 150, chat: true}
  mdqa:
    Vicuna-7B: &passages
      model: lmsys/vicuna-7b-v1.5
      dtype: bfloat16
      data: nq-10
      test_split_only: true
      template: qa-template
      items: 10
      limit: 500
    StableBeluga-7B: {<<: *passages, model: stabilityai/StableBeluga-7B}
    Qwen2.5-7B: {<<: *passages, model: Qwen/Qwen2.5-7B-Instruct, data: nq-20, items: 20}
  long_context:
    Vicuna-13B-16k, 30 passages: {<<: *passages, model: lmsys/vicuna-13b-v1.5-16k, data: nq-30, items: 30}
    Vicuna-13B-16k, 140 pairs: {<<: *lists, model: lmsys/vicuna-13b-v1.5-16k, items: 140}
  routers: {conversations: openhermes}
  strategy: {mode: faithful, examples: 200, span: [1.0, 2.5], start: 1.5, try_no_scaling: false}
  studied: {task: mdqa, model: Vicuna-7B}
  ms_poe_columns: {mdqa: [1, 3, 5, 7, 10], kv: [1, 15, 30, 40, 50]}
