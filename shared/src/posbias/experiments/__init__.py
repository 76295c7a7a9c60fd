"""The papers' experiments: runs, and the tables that are made of them."""
