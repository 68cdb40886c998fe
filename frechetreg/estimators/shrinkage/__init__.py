"""Ridge, principal components, and the spectral denoiser that averages over both."""
