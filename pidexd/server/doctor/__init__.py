"""The checks behind `pidexd doctor`. None of them calls a model or sends a message."""
