"""The run folder, the saved agent and its evaluation."""
