"""Training the network that tells noise from picture: `make noise-network`."""
