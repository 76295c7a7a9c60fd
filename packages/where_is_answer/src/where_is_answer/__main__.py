"""For `torchrun -m where_is_answer`."""

from where_is_answer.cli import main

main()
