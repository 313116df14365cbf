"""The `training:` section of a study: from data or a labeller to a gated potential."""
