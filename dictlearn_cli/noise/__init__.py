"""What noise an image has, and how to find that out from the image alone."""
