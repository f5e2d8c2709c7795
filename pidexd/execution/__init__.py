"""The bounded scheduler and the life of one lane: job in, result out."""
