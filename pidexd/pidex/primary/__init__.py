"""The pipeline's own review: how it is read, and what it decides whatever the lanes say."""
