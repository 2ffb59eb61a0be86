-- Years of a busy project, in one text for both engines. `line` holds the hashes: those of the branch from 0, and
-- below 0 those of the pull requests.
--
-- In each round of half an hour, three commits land, 240 builders build one of them, and 10 build a pull request. Each
-- builder fails in every 20th round. A round's failures on the branch make three incidents, one of them a flake.

CREATE TABLE seeds AS
WITH RECURSIVE ids (id) AS (SELECT CAST(1 AS BIGINT) UNION ALL SELECT id + 1 FROM ids WHERE id < {builds}),
places AS (SELECT id, (id - 1) / 250 AS round, (id - 1) % 250 AS slot FROM ids)
SELECT id, round, slot, slot < 240 AS landed, (slot + 7 * round) % 20 = 0 AS failed,
       CASE WHEN slot < 240 THEN 3 * round + slot % 3 + 3 ELSE -round - 1 END AS place,
       CASE WHEN slot < 240 AND round > 0 THEN 3 * round + slot / 80 - 2 END AS incident,
       {now} - ({builds} / 250 - round) * 1800000 AS began
FROM places;

CREATE TABLE eight AS SELECT id AS step FROM seeds WHERE id <= 8;

INSERT INTO commits (repository, hash, author, author_email, subject, committed_at, trust)
SELECT 'project', hash, 'Author', 'author@example.org', '[CodeGen] Change number ' || place, {now}, 'trusted' FROM line;

INSERT INTO branches (repository, name, head) SELECT 'project', 'main', hash FROM line ORDER BY place DESC LIMIT 1;

INSERT INTO builders (name, last_number, usual)
SELECT 'builder-' || slot, {builds} / 250, 1200000 FROM seeds WHERE round = 0;

INSERT INTO buildbot_builders (id, name, is_current) SELECT 1000001 + slot, 'builder-' || slot, TRUE FROM seeds WHERE round = 0;
INSERT INTO counters (name, last) VALUES ('buildid', {builds});

INSERT INTO changes (repository, branch, commit_hash, author, committer, message, files, committed_at, seen_at)
SELECT 'project', 'main', hash, 'Author', 'Author', '[CodeGen] Change number ' || place, '["llvm/file.cpp"]', {now}, {now}
FROM line WHERE place >= 0 ORDER BY place;

INSERT INTO facts (json) VALUES ('{facts}');

INSERT INTO pull_requests (repository, number, title, author, is_open, is_draft, base_branch, commit_hash, updated_at, due)
SELECT 'project', -place, '[CodeGen] Proposal ' || -place, 'author', FALSE, FALSE, 'main', hash, {now}, FALSE
FROM line WHERE place < 0;

INSERT INTO heads (repository, pull_request, cause, commit_hash, base_branch, base_commit, ended, ended_at, due)
SELECT 'project', -own.place, 'pull_request', own.hash, 'main', base.hash, 'It was merged.', {now}, 0
FROM line AS own JOIN line AS base ON base.place = -3 * own.place WHERE own.place < 0 ORDER BY own.place DESC;

INSERT INTO builds (builder, number, repository, branch, commit_hash, base_commit, changes_since, pull_request, head,
                    trust, cause, clean, state, queued_at, waiting_since, worker, facts, gpus, recipe, extra_commits,
                    workspace, events_held, started_at, outcome, finished_at, buildbot_builder, buildbot_id)
SELECT 'builder-' || slot, round + 1, 'project', CASE WHEN landed THEN 'main' END, own.hash,
       CASE WHEN NOT landed THEN base.hash END, base.hash,
       CASE WHEN NOT landed THEN round + 1 END, CASE WHEN NOT landed THEN round + 1 END,
       CASE WHEN landed THEN 'landed' ELSE 'trusted' END, CASE WHEN landed THEN 'push' ELSE 'pull_request' END,
       FALSE, 'finished', began, began, 'worker-' || (4 * slot + round % 4), 1, '[]', own.hash, '[]',
       '/home/worker/workspaces/builder-' || slot, 17, began + 60000,
       CASE WHEN failed THEN 'failed' ELSE 'passed' END, began + 1260000, 1000001 + slot, id
FROM seeds JOIN line AS own ON own.place = seeds.place
     JOIN line AS base ON base.place = CASE WHEN landed THEN seeds.place - 3 ELSE 3 * round + 3 END
ORDER BY id;

INSERT INTO steps (build, number, planned, name, command, built_in, started_at, outcome, exit_code, counts, finished_at)
SELECT id, step, step - 1, 'step-' || step, 'cmake --build build --target part-' || step, FALSE, began + 150000 * step,
       CASE WHEN failed AND step = 8 THEN 'failed' ELSE 'passed' END, CASE WHEN failed AND step = 8 THEN 1 ELSE 0 END,
       CASE WHEN step = 8 THEN '{"passed":61234,"failed":0,"skipped":1200}' END, began + 150000 * (step + 1)
FROM seeds CROSS JOIN eight ORDER BY id, step;

INSERT INTO files (build, kind, size, tallied, finished_at) SELECT id, 'log', 100000, 100000, began + 1260000 FROM seeds;

INSERT INTO incidents (repository, branch, first_build, last_pass, state, outcome, culprit, proof, opened_at, closed_at, due)
SELECT 'project', 'main', lead, lead - 250, 'closed', CASE WHEN nth % 3 = 0 THEN 'flaky' ELSE 'culprit' END,
       CASE WHEN nth % 3 > 0 THEN commit_hash END,
       CASE WHEN nth % 3 > 0 THEN '{"kind":"probes","suspects":3}' END, finished_at, finished_at + 1800000, 0
FROM (SELECT incident AS nth, MIN(id) AS lead FROM seeds WHERE failed AND incident > 0 GROUP BY incident) AS leads
     JOIN builds ON builds.id = lead
ORDER BY lead;

INSERT INTO failures (build, step, kind, subject, is_test, file, line, in_checkout, message, excerpt, signature,
                      weak_signature, log_line, verdict, evidence, incident, mark)
SELECT id, 8, 'test', 'LLVM :: CodeGen/X86/case-' || ((2 * COALESCE(incident, round) + which) % 997) || '.ll', TRUE,
       'llvm/test/CodeGen/X86/case.ll', 120, TRUE, 'CHECK-NEXT: expected string not found in input, case ' || round,
       '{excerpt}', 'signature-' || which || '-' || COALESCE(incident, -id), FALSE, 4000,
       CASE WHEN incident % 3 = 0 THEN 'flaky' ELSE 'new' END,
       '{"summary":"Its parent passes.","builds":[' || id || ']}', incident, 'signature-' || which || '-' || incident
FROM seeds CROSS JOIN (SELECT step AS which FROM eight WHERE step <= 2) AS two WHERE failed ORDER BY id, which;

INSERT INTO flaky_passes (build, test)
SELECT id, 'LLVM :: CodeGen/X86/case-' || (id % 97) || '.ll' FROM seeds WHERE id % 101 = 0;

INSERT INTO symptoms (incident, builder, mark, last_pass, first, last)
SELECT failures.incident, builder, mark, build - 250, build, build FROM failures JOIN builds ON builds.id = build
WHERE failures.incident IS NOT NULL ORDER BY failures.id;

INSERT INTO suspects (incident, count, json)
SELECT incidents.id, 1, '[{"commit":"' || commit_hash || '","weight":1.0,"probability":1.0}]'
FROM incidents JOIN builds ON builds.id = first_build;

INSERT INTO suspected (incident, commit_hash) SELECT incidents.id, commit_hash FROM incidents JOIN builds ON builds.id = first_build;

INSERT INTO events (incident, at, text, build) SELECT incident, {now}, 'It fails in the same way.', first FROM symptoms;

INSERT INTO accusations (incident, commit_hash, proof, builder)
SELECT incidents.id, culprit, proof, builder FROM incidents JOIN builds ON builds.id = first_build WHERE culprit IS NOT NULL;

INSERT INTO reports (destination, address, kind, rank, commit_hash, message, updated_at, state, due_at)
SELECT 'project', address, kind, rank, hash, message, at, 'sent', at FROM (
    SELECT 'comment ' || id AS address, 'comment' AS kind, 0 AS rank, culprit AS hash, opened_at AS at,
           '{"postmerge":{"repository":"project","branch":"main","commit":"' || culprit || '","body":"{excerpt}"}}' AS message
    FROM incidents WHERE culprit IS NOT NULL
    UNION ALL
    SELECT 'status ' || id, 'status', 2, commit_hash, finished_at,
           '{"status":{"repository":"project","commit":"' || commit_hash || '","status":{"context":"buildwright/pr/' || builder
               || '","state":"success","description":"Passed","url":"http://127.0.0.1/"}}}'
    FROM builds WHERE head IS NOT NULL OR outcome = 'failed') AS both_kinds
ORDER BY at;

INSERT INTO audit (done_at, actor, via, action, target)
SELECT began, 'token bench', 'api', 'retry', 'builds/' || id FROM seeds WHERE id % 100 = 0;

DROP TABLE seeds;
DROP TABLE eight;
DROP TABLE line;
