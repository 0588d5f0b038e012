"""What each command does, from settings and paths to results."""
