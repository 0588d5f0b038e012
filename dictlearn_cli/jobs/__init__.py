"""Work on files: what each command does to one, and running that over many."""
