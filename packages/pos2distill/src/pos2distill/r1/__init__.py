"""R1: retrieval from bad positions, taught by the answers from the best one."""
