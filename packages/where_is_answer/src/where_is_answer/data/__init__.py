"""Documents and the questions about them: read, generated and placed."""
