"""Simulated pictures, noise and nuisances, for fitting the noise estimator and for judging it."""
