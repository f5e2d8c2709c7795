"""The only place that wires the parts together, and the life of the process around them."""
