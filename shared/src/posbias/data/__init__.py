"""Questions, their documents, and the prompts made from them."""
