"""Learning: optimisers, schedules, the loop, and the models it trains."""
