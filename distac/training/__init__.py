"""The worker, the parameter server, and what passes between them."""
