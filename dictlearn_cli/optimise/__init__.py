"""Optimisers, schedules, stopping and the training loop. Nothing here knows about images."""
