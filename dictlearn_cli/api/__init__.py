"""The public Python functions: they check their arguments once, then call the engine."""
