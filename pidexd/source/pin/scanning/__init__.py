"""Find what a working tree or an index holds that HEAD does not."""
