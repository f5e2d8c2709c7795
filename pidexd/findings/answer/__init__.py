"""Read a lane's answer, once, into one record."""
