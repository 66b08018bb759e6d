-- The one table that the move does not make. Run this at any time before the cut-over.
CREATE TABLE IF NOT EXISTS ids (name text PRIMARY KEY, next_id bigint);

-- 2^40 is above every id that MySQL will have given out, and far below 2^53, where JavaScript starts to round.
INSERT INTO ids (name, next_id) VALUES ('shop', 1099511627776) IF NOT EXISTS;
