"""The one package that may import several papers."""
