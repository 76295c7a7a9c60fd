"""The workers behind the paper's tables. Each has a module, so that an edit reruns little."""
