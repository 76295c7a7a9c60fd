"""Why masks, depth and encodings cause position bias (Wu et al., ICML 2025)."""

import os

# JAX would take three quarters of a GPU, which these small networks often share.
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
