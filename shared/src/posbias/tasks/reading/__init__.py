"""Reading users' files of questions, and the logs of their retrievers."""
