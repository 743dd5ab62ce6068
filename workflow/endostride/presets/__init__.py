"""Each preset turns the settings into a `Design`, and owns its paper's tables."""
