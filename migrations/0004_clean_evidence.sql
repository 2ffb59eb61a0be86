-- The worker reported that the build directories were empty at the start.
ALTER TABLE builds ADD COLUMN started_clean BOOLEAN NOT NULL DEFAULT FALSE;
-- The worker was lost or interrupted the build, so it is no evidence about its commit.
ALTER TABLE builds ADD COLUMN lost BOOLEAN NOT NULL DEFAULT FALSE;
-- The build failed because of a stale tree, and the next build in that workspace has not cleaned it yet.
ALTER TABLE builds ADD COLUMN stale_tree BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX builds_with_stale_tree ON builds (builder, worker) WHERE stale_tree;

-- `test` or `script` if the step must run tests where an earlier build did. NULL for any other step.
ALTER TABLE steps ADD COLUMN role TEXT;

-- The accusation rests on warm trees, and runs from clean have yet to confirm it.
ALTER TABLE incidents ADD COLUMN provisional BOOLEAN NOT NULL DEFAULT FALSE;
