format: 1
description: The papers' own models, data and settings.

emergence_theory:
  seeds: [0, 1, 2, 3, 4]
