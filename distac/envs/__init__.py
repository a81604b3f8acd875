"""A batch of environment copies behind one interface, whatever steps them."""
