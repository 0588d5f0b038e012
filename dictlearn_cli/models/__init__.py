"""What images are restored with. Each model applies itself, and states its own training problem."""
