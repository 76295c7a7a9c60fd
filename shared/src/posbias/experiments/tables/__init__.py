"""Tables and claims: declaring them, assessing them against the papers', and publishing."""
