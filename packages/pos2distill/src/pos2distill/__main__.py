"""For `torchrun -m pos2distill`."""

from pos2distill.cli import main

main()
