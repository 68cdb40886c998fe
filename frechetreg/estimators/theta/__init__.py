"""The paper's multilabel and denoised estimators, and Θ."""
