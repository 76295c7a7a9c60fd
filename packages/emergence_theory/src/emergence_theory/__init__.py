"""Why masks, depth and encodings cause position bias (Wu et al., ICML 2025)."""
