"""A tour of pidexd on a scratch repository, with local programs in place of models."""
