"""Learning a mixture of trees: EM and model selection."""
