"""What a kernel author touches."""
