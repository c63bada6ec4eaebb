"""MMEngine hooks. A recipe's keys become these in each stage's config."""
