"""What is asked: questions, their prompts, and when an answer is right."""
