-- A JSON array with the normalized text of each cause. NULL in older rows, whose causes are unknown.
ALTER TABLE failures ADD COLUMN causes TEXT;
