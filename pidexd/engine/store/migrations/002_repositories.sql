-- A dismissal holds in its whole repository, even once the worktree that it was made in is gone.
-- Both are null in older rows, whose repository is found from their project when they are read.
ALTER TABLE dismissals ADD COLUMN repository TEXT;
ALTER TABLE dismissals ADD COLUMN prefix TEXT;

-- How many of the lane's findings its own proofs showed to be true.
ALTER TABLE lane_outcomes ADD COLUMN proven INTEGER NOT NULL DEFAULT 0;
