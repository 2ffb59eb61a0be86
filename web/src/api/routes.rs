//! The routes for people's programs. What a handler's types do not tell of its route is said here.

use super::describe::Routes;
use super::{audit, builds, incidents, lists, overview, transfer, workers};

const NO_BUILDER: &str = "There is no such builder.";
const BUCKET_IS_AWAY: &str = "It is in a bucket that cannot be read now.";
const QUEUE_IS_FULL: &str = "The builder has `server.limits.queued_builds` waiting.";

pub fn all() -> Routes {
    let mut api = Routes::default();
    of_builds(&mut api);
    of_changes(&mut api);
    of_the_fleet(&mut api);
    api
}

fn of_builds(api: &mut Routes) {
    api.get("/builds", builds::list, "Builds, newest first, probes included")
        .refuses(404, NO_BUILDER);
    api.post("/builds", builds::start, "Queue a build, which is never batched")
        .refuses(400, "Or the worker does not accept the builder.")
        .refuses(404, "There is no such builder, worker or ref.")
        .refuses(429, QUEUE_IS_FULL)
        .refuses(502, "Or the repository cannot be fetched.");
    api.get("/builds/{id}", builds::show, "A build, with its steps and failures")
        .refuses(410, "It has been pruned.")
        .note("Once it is `finished` these are all stored. Verdicts may follow.");
    api.post("/builds/{id}/cancel", builds::cancel, "Cancel a build")
        .note("A queued build ends at once, and a running one when its worker has stopped it.")
        .refuses(409, "It has finished.");
    api.post("/builds/{id}/retry", builds::retry, "Queue a finished build's source again")
        .note("The new build has the same base and trust.")
        .refuses(
            409,
            "It is unfinished or a probe, conflicts with its base, or its builder is gone.",
        )
        .refuses(429, QUEUE_IS_FULL);
    api.get("/builds/{id}/steps/{number}/log", builds::log, "A step's own output so far")
        .note("It is byte for byte, secrets aside, and so need not be UTF-8. It takes a `Range` header.")
        .refuses(503, BUCKET_IS_AWAY)
        .refuses(410, "The log has been pruned.")
        .serves("text/plain");
    api.get("/builds/{id}/artifacts", transfer::artifacts, "A build's artifacts, as a .tar.zst")
        .refuses(410, "They have been pruned.")
        .refuses(503, BUCKET_IS_AWAY)
        .serves("application/zstd");
    api.get("/queue", overview::queue, "What runs and what waits, with estimates")
        .refuses(404, NO_BUILDER);
}

fn of_changes(api: &mut Routes) {
    api.get(
        "/commits/{repository}/{hash}",
        overview::commit,
        "Every builder's result for a commit",
    )
    .note("`hash` may be its start.")
    .refuses(400, "`hash` is not the start of one commit's.");
    api.get("/pulls/{repository}/{number}", overview::pull, "A pull request, and its results");
    api.get("/console", overview::console, "A branch's commits, and each builder's builds of them")
        .refuses(404, "There is no such repository, branch, tag or commit on it.");
    api.get("/incidents", incidents::list, "Incidents, newest first").refuses(404, NO_BUILDER);
    api.get("/incidents/{id}", incidents::show, "An incident, with its suspects and probes");
    api.post("/incidents/{id}/correct", incidents::correct, "Overrule a search, or link a bug")
        .refuses(409, "It blames no commit, so none is blamed wrongly.");
    api.get("/tests", overview::tests, "The flakiest tests");
    api.get("/tests/history", overview::history, "The builds in which a test failed or flaked")
        .refuses(404, "No test of that name has failed or flaked.");
    api.get(
        "/search",
        overview::search,
        "Find commits, pull requests, builders, tests and failures",
    );
    api.get("/reports", lists::reports, "Comments, statuses and notices, newest first");
}

fn of_the_fleet(api: &mut Routes) {
    api.get("/builders", lists::builders, "Every builder, with its latest result");
    api.get(
        "/repositories",
        lists::repositories,
        "Every repository, and any trouble in fetching it",
    );
    api.get("/workers", lists::workers, "Every worker");
    api.get("/workers/{name}", overview::worker, "A worker, with its devices and recent builds");
    api.post("/workers/{name}/pause", workers::pause, "Give a worker no more builds").note(
        "Those that run on it finish. The `reason` shows in its `problem` and the audit trail.",
    );
    api.post("/workers/{name}/resume", workers::resume, "End a worker's pause");
    api.post("/workers/{name}/clean", workers::clean, "Have a worker remove its workspaces")
        .note("It does so before its next build.");
    api.post("/reload", super::reload, "Read the configuration again")
        .refuses(400, "It has mistakes, and the old one stays in force.");
    api.get("/audit", audit::list, "Who did what, newest first");
}
