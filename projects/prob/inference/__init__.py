"""From images as a user has them to boxes."""
