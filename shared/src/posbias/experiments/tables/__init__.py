"""Tables and claims: declaring them, judging them against the papers', and publishing."""
