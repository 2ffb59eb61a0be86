-- Times are milliseconds since 1970, in UTC. Every integer is a BIGINT, which both engines read as 64 bits.

-- The head of each watched branch, as of the builds that were queued for it.
CREATE TABLE branches (
    repository TEXT NOT NULL,
    name TEXT NOT NULL,
    head TEXT NOT NULL,
    PRIMARY KEY (repository, name)
);

-- The repositories whose tags are on record, so that any other tag of theirs is new.
CREATE TABLE tagged_repositories (
    name TEXT PRIMARY KEY
);

CREATE TABLE tags (
    repository TEXT NOT NULL REFERENCES tagged_repositories (name),
    name TEXT NOT NULL,
    commit_hash TEXT NOT NULL,
    PRIMARY KEY (repository, name)
);

-- When each of a builder's schedules was last acted on, or first seen.
CREATE TABLE crons (
    builder TEXT NOT NULL,
    schedule TEXT NOT NULL,
    branch TEXT NOT NULL, -- empty for the default branch
    last_at BIGINT NOT NULL,
    PRIMARY KEY (builder, schedule, branch)
);

-- The commits that builds test. History itself is read from the mirror.
CREATE TABLE commits (
    repository TEXT NOT NULL,
    hash TEXT NOT NULL,
    author TEXT NOT NULL,
    author_email TEXT NOT NULL,
    subject TEXT NOT NULL,
    committed_at BIGINT NOT NULL,
    trust TEXT NOT NULL DEFAULT 'untrusted', -- as a pull request's head; it only ever rises
    seen_at BIGINT NOT NULL DEFAULT 0,
    PRIMARY KEY (repository, hash)
);
CREATE INDEX commits_by_age ON commits (seen_at, hash);

CREATE TABLE builders (
    name TEXT PRIMARY KEY,
    last_number BIGINT NOT NULL,
    accusations BIGINT NOT NULL DEFAULT 0, -- by its searches, pruned ones included, as is the next
    retractions BIGINT NOT NULL DEFAULT 0,
    usual BIGINT -- how long its builds take, in milliseconds
);

-- A row for each time that a worker's facts changed.
CREATE TABLE facts (
    id {id},
    json TEXT NOT NULL,
    seen_at BIGINT NOT NULL DEFAULT 0
);
CREATE INDEX facts_by_age ON facts (seen_at, id);

CREATE TABLE workers (
    name TEXT PRIMARY KEY,
    version TEXT,
    facts BIGINT REFERENCES facts (id),
    disk BIGINT NOT NULL DEFAULT 0, -- kept apart from the facts, since it always changes
    probe_credit BIGINT NOT NULL DEFAULT 0, -- milliseconds of its time that probes may take first
    paused_by TEXT,
    pause_reason TEXT,
    episode TEXT, -- JSON, while its owners have heard of trouble and not of its end
    clean_requested BOOLEAN NOT NULL DEFAULT FALSE
);
CREATE INDEX workers_by_facts ON workers (facts);

-- A launched worker, from before its `start` until its `stop` has succeeded or been given up.
CREATE TABLE launches (
    name TEXT PRIMARY KEY,
    entry TEXT NOT NULL,
    token_sha256 TEXT NOT NULL,
    stop TEXT -- JSON
);

-- How far each of a forge's lists has been read, by its own clock.
CREATE TABLE watches (
    repository TEXT PRIMARY KEY,
    began_at BIGINT NOT NULL,
    pulls_from BIGINT,
    comments_from BIGINT
);

CREATE TABLE pull_requests (
    repository TEXT NOT NULL,
    number BIGINT NOT NULL,
    title TEXT NOT NULL,
    author TEXT NOT NULL,
    is_open BOOLEAN NOT NULL,
    is_draft BOOLEAN NOT NULL,
    base_branch TEXT NOT NULL,
    commit_hash TEXT NOT NULL,
    updated_at BIGINT NOT NULL,
    due BOOLEAN NOT NULL, -- its head, or that commit's trust, may not match it yet
    PRIMARY KEY (repository, number)
);
CREATE INDEX pull_requests_due ON pull_requests (repository, updated_at, number) WHERE due;
CREATE INDEX pull_requests_by_age ON pull_requests (updated_at, number) WHERE NOT is_open;

-- The comments that the forge may list again, so that each is read once, and those with commands yet to be answered.
CREATE TABLE comments (
    repository TEXT NOT NULL,
    id BIGINT NOT NULL,
    pull_request BIGINT NOT NULL,
    author TEXT NOT NULL,
    lines TEXT NOT NULL, -- JSON: those that are meant for us
    created_at BIGINT NOT NULL,
    seen_at BIGINT NOT NULL,
    due BOOLEAN NOT NULL,
    PRIMARY KEY (repository, id)
);

CREATE TABLE heads (
    id {id},
    repository TEXT NOT NULL,
    pull_request BIGINT NOT NULL,
    cause TEXT NOT NULL,
    commit_hash TEXT NOT NULL,
    base_branch TEXT NOT NULL,
    base_commit TEXT NOT NULL,
    merge_base TEXT,
    conflicts TEXT, -- JSON, as is the next
    deferred TEXT,
    ended TEXT,
    ended_at BIGINT,
    statuses TEXT, -- JSON: its own, as last rendered
    due BIGINT NOT NULL DEFAULT 1, -- counts the events that triage has not seen
    awaits_fix BOOLEAN NOT NULL DEFAULT FALSE -- a builder could not test it, because the base is broken
);
CREATE INDEX heads_by_pull_request ON heads (repository, pull_request, id);
CREATE INDEX heads_by_commit ON heads (commit_hash);
CREATE INDEX heads_in_queue ON heads (repository, base_branch) WHERE cause = 'merge_queue' AND ended IS NULL;
CREATE INDEX heads_by_age ON heads (ended_at, id) WHERE ended_at IS NOT NULL;
CREATE INDEX heads_due ON heads (id) WHERE due > 0;
CREATE INDEX heads_awaiting_fix ON heads (repository, base_branch) WHERE awaits_fix;

CREATE TABLE builds (
    id {id},
    builder TEXT NOT NULL REFERENCES builders (name),
    number BIGINT NOT NULL,
    repository TEXT,
    branch TEXT,
    tag TEXT,
    commit_hash TEXT,
    base_commit TEXT,
    changes_since TEXT, -- where its changed files are counted from, if not the commit's parent
    pull_request BIGINT,
    head BIGINT REFERENCES heads (id),
    trust TEXT NOT NULL,
    cause TEXT NOT NULL,
    probe_of BIGINT REFERENCES builds (id),
    focus TEXT, -- JSON
    rerun BOOLEAN NOT NULL DEFAULT FALSE,
    incident BIGINT,
    requested_worker TEXT,
    clean BOOLEAN NOT NULL,
    retry_of BIGINT REFERENCES builds (id),
    attempt BIGINT NOT NULL DEFAULT 1,
    state TEXT NOT NULL DEFAULT 'queued',
    queued_at BIGINT NOT NULL,
    waiting_since BIGINT NOT NULL, -- a later attempt keeps the first one's place
    avoid TEXT NOT NULL DEFAULT '', -- the workers of earlier attempts, with spaces between
    blocked_by TEXT, -- a builder that has yet to pass on its commit

    worker TEXT, -- its entry
    launched TEXT, -- its own name, if it was launched
    facts BIGINT REFERENCES facts (id),
    gpus TEXT, -- JSON: the devices that it has reserved
    recipe TEXT, -- its digest
    extra_commits TEXT, -- JSON: the commits of the other checkouts
    workspace TEXT,
    events_held BIGINT NOT NULL DEFAULT 0,
    cancel_requested BOOLEAN NOT NULL DEFAULT FALSE,
    started_at BIGINT,

    outcome TEXT,
    reason TEXT,
    finished_at BIGINT,
    pipeline_due BOOLEAN NOT NULL DEFAULT FALSE,
    triage_due BOOLEAN NOT NULL DEFAULT FALSE,
    buildbot_builder BIGINT, -- its builderid in Buildbot's Data API; a probe has none
    buildbot_id BIGINT, -- its buildid there, in the order of starting
    UNIQUE (builder, number)
);
CREATE INDEX builds_by_builder ON builds (builder, id);
CREATE INDEX builds_by_branch ON builds (builder, branch, id);
CREATE INDEX builds_landed ON builds (builder, id) WHERE trust = 'landed' AND cause <> 'probe';
CREATE INDEX builds_rated ON builds (builder, id) WHERE cause <> 'probe' AND outcome IN ('passed', 'failed');
-- It has all that the console shows of its thousands of builds, so their rows stay on disk.
CREATE INDEX builds_by_commit
    ON builds (commit_hash, builder, id, number, repository, cause, pull_request, state, outcome, changes_since);
CREATE INDEX builds_by_base ON builds (base_commit) WHERE base_commit IS NOT NULL;
CREATE INDEX builds_by_origin ON builds (probe_of) WHERE probe_of IS NOT NULL;
CREATE INDEX builds_by_retry ON builds (retry_of, id) WHERE retry_of IS NOT NULL;
CREATE INDEX builds_by_head ON builds (head) WHERE head IS NOT NULL;
CREATE INDEX builds_by_incident ON builds (incident) WHERE incident IS NOT NULL;
CREATE INDEX builds_by_facts ON builds (facts) WHERE facts IS NOT NULL;
CREATE INDEX builds_by_age ON builds (finished_at, id);
CREATE INDEX builds_queued ON builds (builder, id) WHERE state = 'queued';
CREATE INDEX builds_running ON builds (worker) WHERE state = 'running';
CREATE INDEX builds_by_worker ON builds (worker, finished_at) WHERE state = 'finished' AND started_at IS NOT NULL;
CREATE INDEX builds_for_pipeline ON builds (id) WHERE pipeline_due;
CREATE INDEX builds_for_triage ON builds (id) WHERE triage_due;
CREATE UNIQUE INDEX buildbot_builds ON builds (buildbot_id) WHERE buildbot_id IS NOT NULL;
CREATE INDEX buildbot_builds_by_builder ON builds (buildbot_builder, number, buildbot_id);
CREATE INDEX buildbot_builds_by_worker ON builds (worker, buildbot_id) WHERE buildbot_id IS NOT NULL;
CREATE INDEX buildbot_builds_by_start ON builds (started_at, id) WHERE buildbot_id IS NOT NULL;
CREATE INDEX buildbot_requests ON builds (id) WHERE buildbot_builder IS NOT NULL;
CREATE INDEX buildbot_requests_by_age ON builds (queued_at, id) WHERE buildbot_builder IS NOT NULL;

-- Kept while a build runs, and afterwards if it did not pass.
CREATE TABLE plans (
    build BIGINT PRIMARY KEY REFERENCES builds (id),
    plan TEXT NOT NULL, -- JSON, without the values of secrets
    basis TEXT NOT NULL -- JSON: the recipe, and all else that a probe takes over
);

CREATE TABLE steps (
    build BIGINT NOT NULL REFERENCES builds (id),
    number BIGINT NOT NULL,
    planned BIGINT NOT NULL,
    parent BIGINT,
    stage TEXT,
    name TEXT NOT NULL,
    command TEXT,
    built_in BOOLEAN NOT NULL,
    started_at BIGINT NOT NULL,

    outcome TEXT,
    exit_code BIGINT,
    counts TEXT, -- JSON, as are the next four
    coverage TEXT,
    flaky TEXT,
    notes TEXT,
    links TEXT,
    finished_at BIGINT,
    PRIMARY KEY (build, number)
);
CREATE INDEX steps_with_warnings ON steps (build) WHERE outcome = 'warnings';

CREATE TABLE failures (
    id {id},
    build BIGINT NOT NULL,
    step BIGINT NOT NULL,
    kind TEXT NOT NULL,
    subject TEXT,
    is_test BOOLEAN NOT NULL DEFAULT FALSE, -- its subject is one
    file TEXT,
    line BIGINT,
    in_checkout BOOLEAN NOT NULL,
    message TEXT NOT NULL,
    excerpt TEXT NOT NULL,
    signature TEXT NOT NULL,
    weak_signature BOOLEAN NOT NULL,
    log_line BIGINT,
    reproduce TEXT,
    verdict TEXT NOT NULL,
    evidence TEXT, -- JSON
    incident BIGINT,
    mark TEXT, -- its symptom in that incident
    FOREIGN KEY (build, step) REFERENCES steps (build, number)
);
CREATE INDEX failures_by_build ON failures (build, id);
CREATE INDEX failures_by_signature ON failures (signature, id);
CREATE INDEX failures_by_incident ON failures (incident, verdict) WHERE incident IS NOT NULL;
CREATE INDEX failures_by_test ON failures (subject, build) WHERE is_test;
CREATE INDEX failures_flaky ON failures (build) WHERE is_test AND verdict = 'flaky';

-- The `flaky` of each step again, to be found by the test's name.
CREATE TABLE flaky_passes (
    build BIGINT NOT NULL REFERENCES builds (id),
    test TEXT NOT NULL,
    PRIMARY KEY (build, test)
);
CREATE INDEX flaky_passes_by_test ON flaky_passes (test, build);

CREATE TABLE incidents (
    id {id},
    repository TEXT NOT NULL,
    branch TEXT NOT NULL,
    first_build BIGINT NOT NULL REFERENCES builds (id),
    last_pass BIGINT REFERENCES builds (id),
    state TEXT NOT NULL DEFAULT 'searching',
    outcome TEXT,
    culprit TEXT,
    proof TEXT, -- JSON
    reason TEXT,
    fixed_at TEXT,
    reverted_by TEXT,
    bug TEXT,
    corrected_by TEXT,
    opened_at BIGINT NOT NULL,
    closed_at BIGINT,
    due BIGINT NOT NULL DEFAULT 1 -- counts the events that triage has not seen
);
CREATE INDEX incidents_unclosed ON incidents (repository, branch) WHERE state <> 'closed';
CREATE INDEX incidents_by_first_build ON incidents (first_build);
CREATE INDEX incidents_by_last_pass ON incidents (last_pass) WHERE last_pass IS NOT NULL;
CREATE INDEX incidents_by_age ON incidents (closed_at, id) WHERE closed_at IS NOT NULL;
CREATE INDEX incidents_due ON incidents (id) WHERE due > 0;

-- One signature on one builder.
CREATE TABLE symptoms (
    id {id},
    incident BIGINT NOT NULL REFERENCES incidents (id),
    builder TEXT NOT NULL,
    mark TEXT NOT NULL,
    last_pass BIGINT REFERENCES builds (id),
    first BIGINT NOT NULL REFERENCES builds (id),
    last BIGINT NOT NULL REFERENCES builds (id),
    cleared BIGINT REFERENCES builds (id),
    UNIQUE (incident, builder, mark)
);
CREATE INDEX symptoms_by_mark ON symptoms (mark, id);
CREATE INDEX symptoms_by_builder ON symptoms (builder, incident);
CREATE INDEX symptoms_by_last_pass ON symptoms (last_pass) WHERE last_pass IS NOT NULL;
CREATE INDEX symptoms_by_first ON symptoms (first);
CREATE INDEX symptoms_by_last ON symptoms (last);
CREATE INDEX symptoms_by_cleared ON symptoms (cleared) WHERE cleared IS NOT NULL;

CREATE TABLE suspects (
    incident BIGINT PRIMARY KEY REFERENCES incidents (id),
    count BIGINT NOT NULL,
    json TEXT NOT NULL
);

-- The commits in `suspects` again, so that pruning finds them.
CREATE TABLE suspected (
    incident BIGINT NOT NULL REFERENCES incidents (id),
    commit_hash TEXT NOT NULL,
    PRIMARY KEY (incident, commit_hash)
);
CREATE INDEX suspected_by_commit ON suspected (commit_hash);

-- The builds on which a verdict on `build`, or the search that it began, has rested. Pruning spares them with it.
CREATE TABLE citations (
    build BIGINT NOT NULL REFERENCES builds (id),
    cited BIGINT NOT NULL REFERENCES builds (id),
    PRIMARY KEY (build, cited)
);
CREATE INDEX citations_by_cited ON citations (cited);

CREATE TABLE accusations (
    id {id},
    incident BIGINT NOT NULL REFERENCES incidents (id),
    commit_hash TEXT NOT NULL,
    proof TEXT NOT NULL, -- JSON
    builder TEXT, -- whose search made it
    retraction TEXT,
    UNIQUE (incident, commit_hash)
);
CREATE INDEX accusations_by_commit ON accusations (commit_hash);

-- An incident's timeline.
CREATE TABLE events (
    id {id},
    incident BIGINT NOT NULL REFERENCES incidents (id),
    at BIGINT NOT NULL,
    text TEXT NOT NULL,
    build BIGINT
);
CREATE INDEX events_by_incident ON events (incident, id);

-- Commits of branches whose statuses have to be rendered again.
CREATE TABLE due_commits (
    repository TEXT NOT NULL,
    commit_hash TEXT NOT NULL,
    PRIMARY KEY (repository, commit_hash)
);

CREATE TABLE reports (
    id {id},
    destination TEXT NOT NULL,
    address TEXT NOT NULL, -- a message with the same one replaces this
    kind TEXT NOT NULL,
    rank BIGINT NOT NULL,
    commit_hash TEXT,
    pull_request BIGINT,
    message TEXT NOT NULL, -- JSON
    revision BIGINT NOT NULL DEFAULT 1, -- counts messages, so that sending an old one does not mark a newer as sent
    updated_at BIGINT NOT NULL,

    state TEXT NOT NULL,
    reason TEXT,
    attempts BIGINT NOT NULL DEFAULT 0,
    misses BIGINT NOT NULL DEFAULT 0, -- times that the forge knew of no pull request
    due_at BIGINT NOT NULL,
    held_until BIGINT NOT NULL DEFAULT 0, -- while a request that creates its comment may be under way
    comment BIGINT,
    UNIQUE (destination, address)
);
CREATE INDEX reports_due ON reports (destination, rank, due_at, id) WHERE state = 'due';
CREATE INDEX reports_by_kind ON reports (kind, id);
CREATE INDEX reports_by_state ON reports (state, id);
CREATE INDEX reports_by_commit ON reports (destination, commit_hash);
CREATE INDEX reports_by_age ON reports (updated_at, id) WHERE state <> 'due';
CREATE INDEX reports_by_pull_request ON reports (destination, pull_request) WHERE pull_request IS NOT NULL;

-- The archive of a build's artifacts, once its file is complete, verified and durable.
CREATE TABLE artifacts (
    build BIGINT PRIMARY KEY REFERENCES builds (id),
    size BIGINT NOT NULL,
    sha256 TEXT NOT NULL
);

-- Who is signed in. Only the browser has the key.
CREATE TABLE sessions (
    key_sha256 TEXT PRIMARY KEY,
    holder TEXT NOT NULL, -- a token's SHA-256, or an account's id
    site TEXT, -- the account's forge
    login TEXT,
    expires_at BIGINT NOT NULL
);
CREATE INDEX sessions_by_holder ON sessions (holder, expires_at);
CREATE INDEX sessions_by_end ON sessions (expires_at);

CREATE TABLE audit (
    id {id},
    done_at BIGINT NOT NULL,
    actor TEXT NOT NULL,
    via TEXT NOT NULL,
    action TEXT NOT NULL,
    target TEXT,
    detail TEXT,
    refusal TEXT
);
CREATE INDEX audit_by_age ON audit (done_at, id);

-- The log and the artifacts of each finished build that has any.
CREATE TABLE files (
    build BIGINT NOT NULL REFERENCES builds (id),
    kind TEXT NOT NULL,
    size BIGINT NOT NULL, -- in bytes, as stored
    place TEXT NOT NULL DEFAULT 'local',
    stamp BIGINT NOT NULL DEFAULT 0, -- random, and part of its object's name: two installations may share a bucket and an id
    bucket TEXT, -- with the prefix: where it was uploaded to
    failures BIGINT NOT NULL DEFAULT 0, -- of uploads to a bucket that worked for others
    retry_at BIGINT NOT NULL DEFAULT 0,
    leftover BOOLEAN NOT NULL DEFAULT FALSE, -- it is uploaded, and the local copy may not be deleted yet
    tallied BIGINT, -- what `file_totals` counts for it. Pruning sets this and the next
    finished_at BIGINT,
    doomed BOOLEAN NOT NULL DEFAULT FALSE, -- it is pruned, and may not be removed yet
    PRIMARY KEY (build, kind)
);
CREATE INDEX files_local ON files (build, kind) WHERE place = 'local';
CREATE INDEX files_to_upload ON files (retry_at, build DESC) WHERE place = 'local';
CREATE INDEX files_leftover ON files (build, kind) WHERE leftover;
CREATE INDEX files_untallied ON files (build) WHERE tallied IS NULL;
CREATE INDEX files_by_age ON files (kind, finished_at, build) WHERE place <> 'pruned' AND finished_at IS NOT NULL;
CREATE INDEX files_doomed ON files (build) WHERE doomed;

-- The bytes of the tallied files that are not pruned.
CREATE TABLE file_totals (
    kind TEXT PRIMARY KEY,
    size BIGINT NOT NULL
);

-- One row, made at the first start.
CREATE TABLE installation (
    id TEXT PRIMARY KEY,
    claim TEXT, -- on PostgreSQL, random at each start of a coordinator
    owner TEXT -- and who that is
);

-- The ids that Buildbot's Data API and its links know builders by: one of our own for each, and those claimed.
CREATE TABLE buildbot_builders (
    id BIGINT PRIMARY KEY,
    name TEXT NOT NULL,
    last_build BIGINT, -- for a claimed id, the last number that Buildbot gave out
    is_current BOOLEAN NOT NULL
);
CREATE UNIQUE INDEX buildbot_builders_by_name ON buildbot_builders (name) WHERE is_current;

CREATE TABLE buildbot_workers (
    id {id},
    name TEXT NOT NULL UNIQUE
);

-- Ids that are no table's key.
CREATE TABLE counters (
    name TEXT PRIMARY KEY,
    last BIGINT NOT NULL
);

-- Each commit that came to a watched branch, for Buildbot's Data API.
CREATE TABLE changes (
    id {id},
    repository TEXT NOT NULL,
    branch TEXT NOT NULL,
    commit_hash TEXT NOT NULL,
    parent BIGINT,
    author TEXT NOT NULL,
    committer TEXT NOT NULL,
    message TEXT NOT NULL,
    files TEXT NOT NULL, -- JSON
    committed_at BIGINT NOT NULL,
    seen_at BIGINT NOT NULL,
    UNIQUE (commit_hash, repository, branch)
);
CREATE INDEX changes_by_branch ON changes (branch, id);
CREATE INDEX changes_by_age ON changes (seen_at, id);
CREATE INDEX changes_by_time ON changes (committed_at, id);
