"""The solvers as compiled loops. `coding.dense` and `coding.reference` have their short forms."""
