"""Where the workers and the server run: in this process or on Ray."""
