"""The parts of `compare`: scores, the picture of one pair, and the review page."""
