"""Change a loaded model's rotary position embedding, by hooks that can be taken off again."""
