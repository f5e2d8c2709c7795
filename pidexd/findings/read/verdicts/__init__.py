"""Whether an answer approves, objects or is no review at all."""
