"""Weight rules whose fits are averaged over the covariates."""
