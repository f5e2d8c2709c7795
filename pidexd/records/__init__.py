"""Plain serialisable records that pass between layers."""
