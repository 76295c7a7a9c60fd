"""A searched RoPE scale per layer (Wang et al., Findings of ACL 2026)."""
