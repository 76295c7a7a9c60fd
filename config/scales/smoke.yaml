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

emergence_theory:
  steps: 4
  test_sequences: 50
  seeds: [0]
  depths: [2]
