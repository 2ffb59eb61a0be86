-- The base commit of a head's results, and whether its base branch has moved since.
ALTER TABLE heads ADD COLUMN tested_base TEXT;
ALTER TABLE heads ADD COLUMN base_moved BOOLEAN NOT NULL DEFAULT FALSE;
CREATE INDEX heads_on_current_base ON heads (repository)
    WHERE tested_base IS NOT NULL AND NOT base_moved AND ended IS NULL;
