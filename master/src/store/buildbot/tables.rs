//! The resources that grow with history, each as a table of Buildbot 4.3's fields.

use anyhow::Result;
use domain::build::Cause;
use domain::buildbot::query::Kind::{self, Flag, Int, Opaque, Text, Time};
use domain::buildbot::query::{Field, Order};
use domain::buildbot::{MASTER_ID, Results};
use domain::name::RepositoryName;
use domain::plan::without_credentials;
use domain::report::commit_url;
use serde_json::{Value, json};

use super::select::Source::{Fixed, IdOf, Made, Sql, Usually};
use super::select::{Reading, Source, Table};

/// A build's outcome as one of [`Results`].
macro_rules! results {
    () => {
        "CASE outcome
             WHEN 'passed' THEN CASE WHEN EXISTS (SELECT 1 FROM steps WHERE build = builds.id AND outcome = 'warnings')
                                THEN 1 ELSE 0 END
             WHEN 'failed' THEN 2
             WHEN 'skipped' THEN 3
             WHEN 'error' THEN CASE WHEN EXISTS (SELECT 1 FROM builds AS later WHERE retry_of = builds.id AND attempt > 1)
                               THEN 5 ELSE 4 END
             WHEN 'cancelled' THEN 6
         END"
    };
}

const COMPLETE: Source = Usually {
    yes: "finished_at IS NOT NULL",
    no: "id IN (SELECT id FROM builds WHERE state = 'running' UNION ALL SELECT id FROM builds WHERE state = 'queued')",
};
const CLAIMED: Source = Usually {
    yes: "state <> 'queued'",
    no: "id IN (SELECT id FROM builds WHERE state = 'queued')",
};
const NULL: Source = Fixed(|| Value::Null);
const ZERO: Source = Fixed(|| json!(0));

pub const BUILDS: Table = Table {
    plural: "builds",
    from: "builds",
    only: "buildbot_id IS NOT NULL",
    order: Order { field: "buildid", descending: false },
    columns: concat!(
        "builder, number, worker, cause, repository, branch, tag, pull_request, commit_hash, CAST(",
        results!(),
        " AS BIGINT) AS results,
         CASE WHEN outcome <> 'passed' THEN
             (SELECT name FROM steps WHERE build = builds.id AND outcome = builds.outcome ORDER BY number LIMIT 1)
         END AS ending_step"
    ),
    fields: &[
        field("buildid", Int, Sql("buildbot_id")),
        field("number", Int, Sql("number")),
        field("builderid", Int, Sql("buildbot_builder")),
        field("buildrequestid", Int, Sql("id")),
        field("workerid", Int, IdOf { column: "worker", ids: "buildbot_workers" }),
        field("masterid", Int, Fixed(|| json!(MASTER_ID))),
        field("started_at", Time, Sql("started_at")),
        field("complete", Flag, COMPLETE),
        field("complete_at", Time, Sql("finished_at")),
        field("locks_duration_s", Int, ZERO),
        field("results", Int, Sql(results!())),
        field("state_string", Opaque, Made(state_string)),
        field("properties", Opaque, Made(build_properties)),
    ],
};

pub const REQUESTS: Table = Table {
    plural: "buildrequests",
    from: "builds",
    only: "buildbot_builder IS NOT NULL",
    order: Order { field: "buildrequestid", descending: false },
    columns: "cause",
    fields: &[
        field("buildrequestid", Int, Sql("id")),
        field("buildsetid", Int, Sql("id")),
        field("builderid", Int, Sql("buildbot_builder")),
        field("priority", Int, ZERO),
        field("claimed", Flag, CLAIMED),
        field("claimed_at", Time, Sql("COALESCE(started_at, finished_at)")),
        field("claimed_by_masterid", Int, Sql("CASE WHEN state <> 'queued' THEN 1 END")),
        field("complete", Flag, COMPLETE),
        field("results", Int, Sql(concat!("COALESCE(", results!(), ", -1)"))),
        field("submitted_at", Time, Sql("queued_at")),
        field("complete_at", Time, Sql("finished_at")),
        field("waited_for", Flag, Fixed(|| json!(false))),
        field("properties", Opaque, Made(request_properties)),
    ],
};

pub const BUILDSETS: Table = Table {
    plural: "buildsets",
    from: "builds",
    only: "buildbot_builder IS NOT NULL",
    order: Order { field: "bsid", descending: false },
    columns: "id, repository, branch, tag, pull_request, commit_hash, queued_at",
    fields: &[
        field("bsid", Int, Sql("id")),
        field("external_idstring", Text, NULL),
        field("reason", Text, Sql("cause")),
        field(
            "rebuilt_buildid",
            Int,
            Sql("SELECT buildbot_id FROM builds AS earlier WHERE id = builds.retry_of"),
        ),
        field("submitted_at", Time, Sql("queued_at")),
        field("complete", Flag, COMPLETE),
        field("complete_at", Time, Sql("finished_at")),
        field("results", Int, Sql(concat!("COALESCE(", results!(), ", -1)"))),
        field("sourcestamps", Opaque, Made(buildset_stamps)),
        field("parent_buildid", Int, NULL),
        field("parent_relationship", Text, NULL),
    ],
};

pub const CHANGES: Table = Table {
    plural: "changes",
    from: "changes",
    only: "TRUE",
    order: Order { field: "changeid", descending: true },
    columns: "id, parent, repository, branch, commit_hash, files, seen_at",
    fields: &[
        field("changeid", Int, Sql("id")),
        field(
            "parent_changeids",
            Opaque,
            Made(|it| Ok(Value::from_iter(it.row.optional::<i64>("parent")?))),
        ),
        field("author", Text, Sql("author")),
        field("committer", Text, Sql("committer")),
        field("files", Opaque, Made(|it| Ok(it.row.json("files")?.unwrap_or_default()))),
        field("comments", Text, Sql("message")),
        field("revision", Text, Sql("commit_hash")),
        field("when_timestamp", Time, Sql("committed_at")),
        field("branch", Text, Sql("branch")),
        field("category", Text, NULL),
        field("revlink", Opaque, Made(revlink)),
        field("properties", Opaque, Fixed(|| json!({}))),
        field("repository", Opaque, Made(|it| Ok(source(it)?.1.into()))),
        field("project", Text, Sql("repository")),
        field("codebase", Text, Fixed(|| json!(""))),
        field("sourcestamp", Opaque, Made(change_stamp)),
    ],
};

const fn field(name: &'static str, kind: Kind, source: Source) -> Field<Source> {
    Field { name, kind, source }
}

fn state_string(it: &Reading<'_>) -> Result<Value> {
    let results = it.row.optional("results")?.and_then(Results::from_repr);
    Ok(match (results, it.row.optional::<String>("ending_step")?) {
        (None, _) => "building".into(),
        (Some(Results::Success), _) => "build successful".into(),
        (Some(Results::Failure), Some(step)) => format!("failed {step} (failure)").into(),
        (Some(results), Some(step)) => format!("{results} {step} ({results})").into(),
        (Some(results), None) => results.to_string().into(),
    })
}

fn build_properties(it: &Reading<'_>) -> Result<Value> {
    let (project, repository) = source(it)?;
    let text = |column| it.row.optional::<String>(column);
    let own = json!({
        "buildername": [text("builder")?, "Builder"],
        "buildnumber": [it.row.get::<i64>("number")?, "Build"],
        "workername": [text("worker")?, "Worker"],
        "project": [project, "Build"],
        "repository": [repository, "Build"],
        "codebase": ["", "Build"],
        "branch": [branch(it)?, "Build"],
        "revision": [text("commit_hash")?, "Build"],
        "got_revision": [text("commit_hash")?, "Git"],
    });
    properties(it, own)
}

fn request_properties(it: &Reading<'_>) -> Result<Value> {
    if it.query.has_properties() { properties(it, json!({})) } else { Ok(Value::Null) }
}

/// Adds what started it, and keeps those that were asked for.
fn properties(it: &Reading<'_>, mut all: Value) -> Result<Value> {
    let cause: Cause = it.row.get("cause")?;
    all["scheduler"] = json!([cause, "Scheduler"]);
    if cause == Cause::Manual {
        // Only a forced build has this property, so clients can tell one by it.
        all["reason"] = json!(["force build", "Force Build Form"]);
    }
    if let Value::Object(all) = &mut all {
        all.retain(|name, _| it.query.wants_property(name));
    }
    Ok(all)
}

/// The repository's name and address. Either is empty if there is none.
fn source(it: &Reading<'_>) -> Result<(String, String)> {
    let name = it.row.optional::<String>("repository")?.unwrap_or_default();
    let url = it.config.repositories.get(name.as_str()).map(|it| without_credentials(&it.url));
    Ok((name, url.unwrap_or_default()))
}

fn branch(it: &Reading<'_>) -> Result<Option<String>> {
    let pull = it.row.optional::<i64>("pull_request")?.map(|it| format!("refs/pull/{it}/merge"));
    let tag = it.row.optional::<String>("tag")?.map(|it| format!("refs/tags/{it}"));
    Ok(pull.or(tag).or(it.row.optional("branch")?))
}

fn revlink(it: &Reading<'_>) -> Result<Value> {
    let repository = it.config.repositories.get(&it.row.get::<RepositoryName>("repository")?);
    let commit = it.row.get("commit_hash")?;
    let url = repository.and_then(|it| Some(commit_url(it.forge.as_ref()?, &commit)));
    Ok(url.map(String::from).unwrap_or_default().into())
}

/// A buildset's stamp has an odd id, and a change's an even one.
fn buildset_stamps(it: &Reading<'_>) -> Result<Value> {
    Ok(json!([stamp(it, 2 * it.row.get::<i64>("id")? - 1, branch(it)?, "queued_at")?]))
}

fn change_stamp(it: &Reading<'_>) -> Result<Value> {
    stamp(it, 2 * it.row.get::<i64>("id")?, it.row.optional("branch")?, "seen_at")
}

fn stamp(it: &Reading<'_>, id: i64, branch: Option<String>, created_at: &str) -> Result<Value> {
    let (project, repository) = source(it)?;
    Ok(json!({
        "ssid": id,
        "revision": it.row.optional::<String>("commit_hash")?,
        "branch": branch,
        "repository": repository,
        "project": project,
        "codebase": "",
        "patch": null,
        "created_at": it.seconds(created_at)?,
    }))
}
