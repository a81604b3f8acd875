"""What acting produces and learning consumes: rollouts, returns, replay and running statistics."""
