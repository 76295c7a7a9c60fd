"""Position bias in what fine-tuning stores (Saito et al., NAACL 2025)."""
