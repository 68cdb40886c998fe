"""What every layer shares: arrays, rows, readings, folds and wording."""
