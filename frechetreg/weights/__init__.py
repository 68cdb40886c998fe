"""Weight rules: from predictors to the signed weights of a Fréchet mean."""
