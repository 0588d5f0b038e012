"""Training the dust detector on simulated damage: `make dust-network`."""
