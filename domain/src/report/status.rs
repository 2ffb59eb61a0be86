//! Commit statuses. A forge keeps every one that it is sent, so their text changes only with the news.

use diagnose::counted;
use indexmap::IndexSet;
use protocol::CommitHash;
use url::Url;

use super::cause::causes;
use super::phrase::{Style, one_line};
use super::row::{Told, approval_command, excuse, most_urgent, state, told};
use super::{Links, Row, Status, StatusState, trim};
use crate::name::RepositoryName;
use crate::pull::Head;
use crate::standing::Standing;

/// The context of a pull request's summary, and the start of each builder's.
pub const OF_HEAD: &str = "buildwright/pr";
const OF_BRANCH: &str = "buildwright/branch";
/// In bytes. GitHub refuses more than 140 characters.
const LONGEST: usize = 140;

/// The summary, and then one for each builder.
pub fn head_statuses(links: &Links<'_>, head: &Head, rows: &[Row]) -> Vec<Status> {
    let page = links.pull_request(&head.repository, head.pull_request);
    Statuses { links, head: Some(head), context: OF_HEAD, page }.of(rows, |_| true)
}

/// What to post for a head, given its `own` statuses, those that it had `before`, and those of the `others` on its commit.
///
/// A forge keeps statuses by commit. So the worst counts, or a second pull request of the same commit, into a branch
/// that no builder tests, would turn the first one green.
pub fn on_one_commit(
    head: &Head,
    own: Vec<Status>,
    before: Vec<Status>,
    others: Vec<Status>,
) -> Vec<Status> {
    let is_dropped = |old: &Status| own.iter().all(|status| status.context != old.context);
    let description = || "This builder no longer reports on pull requests".to_owned();
    let withdrawn = before.into_iter().filter(is_dropped);
    let withdrawn = Vec::from_iter(withdrawn.map(|old| Status {
        state: StatusState::Success,
        description: description(),
        ..old
    }));
    let worst = |ours: Status| {
        let theirs =
            others.iter().filter(|it| it.context == ours.context).min_by_key(|it| it.state);
        theirs.filter(|it| head.ended.is_some() || it.state < ours.state).cloned().unwrap_or(ours)
    };
    own.into_iter().chain(withdrawn).map(worst).collect()
}

/// The summary, and then one for each builder that failed or whose context was sent before and must be put right.
pub fn branch_statuses(
    links: &Links<'_>,
    repository: &RepositoryName,
    commit: &CommitHash,
    rows: &[Row],
    known_contexts: &[String],
) -> Vec<Status> {
    let page = links.commit(repository, commit);
    Statuses { links, head: None, context: OF_BRANCH, page }.of(rows, |status| {
        status.state == StatusState::Failure || known_contexts.contains(&status.context)
    })
}

struct Statuses<'a> {
    links: &'a Links<'a>,
    head: Option<&'a Head>,
    context: &'static str,
    page: Url,
}

impl Statuses<'_> {
    fn of(&self, rows: &[Row], wanted: impl Fn(&Status) -> bool) -> Vec<Status> {
        let rows = told(self.head, rows);
        let own = rows.iter().map(|told| Status {
            context: format!("{}/{}", self.context, told.row.builder),
            state: state(&told.standing),
            description: fit(&self.describe(told)),
            url: told.row.build.map_or_else(|| self.page.clone(), |build| self.links.build(build)),
        });
        [self.summary(&rows)].into_iter().chain(own.filter(wanted)).collect()
    }

    fn summary(&self, rows: &[Told<'_>]) -> Status {
        let status = |state, description: &str| Status {
            context: self.context.to_owned(),
            state,
            description: fit(description),
            url: self.page.clone(),
        };
        let (first, on) = match most_urgent(rows)[..] {
            [] => return status(StatusState::Success, "No builder applies"),
            [only] => (only, only.row.builder.as_str()),
            [first, ..] => (first, "several builders"),
        };
        let description = match first.standing {
            Standing::Failed => format!("Failed on {on}"),
            Standing::Error(_) => format!("Not tested: machine trouble on {on}"),
            Standing::NotTested(_) => format!("Not tested on {on}"),
            Standing::NotAdmitted => {
                format!("Waiting: no worker admits this pull request for {on}")
            }
            Standing::Judging | Standing::Running | Standing::Queued => "Testing".to_owned(),
            Standing::Excused => "Passed: what failed is not this change's fault".to_owned(),
            Standing::Passed => "Passed".to_owned(),
            Standing::Conflict
            | Standing::BaseBroken
            | Standing::Cancelled(_)
            | Standing::AwaitingApproval
            | Standing::Draft => self.describe(first),
        };
        let state = state(&first.standing);
        // A pending status gets the note with its result, which saves a request to the forge.
        let head = self.head.filter(|_| state != StatusState::Pending);
        let note = head.and_then(describe_moved_base).unwrap_or_default();
        let max_length = LONGEST - note.len() - "…".len();
        match note.is_empty() {
            true => status(state, &description),
            false => status(state, &format!("{}{note}", trim::start(&description, max_length))),
        }
    }

    fn describe(&self, Told { row, standing }: &Told<'_>) -> String {
        let base = self.head.map_or("the branch".into(), |head| trim::end(&head.base_branch, 80));
        match standing {
            Standing::Draft => "Waiting until the pull request is no longer a draft".to_owned(),
            Standing::AwaitingApproval => match self.head {
                Some(head) => format!("Needs a maintainer to comment: {}", approval_command(head)),
                None => "Waiting for approval".to_owned(),
            },
            Standing::NotAdmitted => {
                "Waiting: no worker of this builder admits this pull request. An operator can change pull_requests"
                    .to_owned()
            }
            Standing::Queued | Standing::Running => "Testing".to_owned(),
            Standing::Judging => "Something failed; checking whether this change is why".to_owned(),
            Standing::Passed => {
                row.tests().map_or("Passed".to_owned(), |tests| format!("Tests: {tests}"))
            }
            Standing::Excused => excused(row),
            Standing::Failed => failed(row),
            Standing::Conflict => format!("This change conflicts with {base}"),
            Standing::BaseBroken => format!("Not tested: {base} is broken"),
            Standing::NotTested(why) => format!("Not tested. {why}"),
            Standing::Error(why) => format!("Machine trouble. {why}"),
            Standing::Cancelled(why) if fit(why).is_empty() => "Cancelled".to_owned(),
            Standing::Cancelled(why) => why.clone(),
        }
    }
}

/// A suffix for the summary's description, if the base branch has moved since the head was tested.
fn describe_moved_base(head: &Head) -> Option<String> {
    let (branch, base) = (trim::end(&head.base_branch, 40), head.outdated_base.as_ref()?);
    Some(format!(" ({branch} has moved since {})", base.short()))
}

fn excused(row: &Row) -> String {
    let excuses: Vec<_> = row.findings.iter().filter_map(|one| excuse(one.verdict)).collect();
    let kinds = Vec::from_iter(IndexSet::<&str>::from_iter(excuses.iter().copied()));
    match excuses.len() {
        0 => "Passed".to_owned(),
        count => {
            format!("Passed, with {} ({})", counted(count, "excused failure"), kinds.join(", "))
        }
    }
}

fn failed(row: &Row) -> String {
    let new = causes(row.new_sightings());
    let causes = if new.is_empty() { causes(row.sightings()) } else { new };
    let Some(first) = causes.first() else { return "Failed".to_owned() };
    let failure = &first.first.finding.failure;
    let among = (causes.len() > 1).then(|| format!("{} failures. ", causes.len()));
    let (title, spot) = (failure.kind.title(), first.spot(Style::Plain, 1));
    format!("{}{title} {spot}: {}", among.unwrap_or_default(), failure.message)
}

/// GitHub refuses any character of four bytes.
fn fit(description: &str) -> String {
    let line = one_line(&description.replace(|next: char| next.len_utf8() > 3, ""));
    if line.len() <= LONGEST {
        line
    } else {
        trim::start(&line, LONGEST - "…".len()).into_owned()
    }
}
