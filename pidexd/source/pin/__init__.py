"""The pinned subject: a copy of what a run reviews that no later edit can reach."""
