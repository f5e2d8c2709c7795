-- A dismissal holds in its whole repository, even once the worktree that it was made in is gone.
-- Both are null in older rows, whose repository is found from their project when they are read.
ALTER TABLE dismissals ADD COLUMN repository TEXT;
ALTER TABLE dismissals ADD COLUMN prefix TEXT;
