"""What a worker hooks into the libraries that a kernel uses."""
