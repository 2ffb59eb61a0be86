//! A row for each builder, with those that need attention first.

use diagnose::counted;

use crate::build::Verdict;
use crate::pull::Head;
use crate::report::Links;
use crate::report::phrase::Style::Markdown;
use crate::report::phrase::{folded, link};
use crate::report::row::{Told, urgency};
use crate::standing::Standing;

const HEADER: &str = "| Builder | Result | Tests |\n|---|---|---|";
/// The rows of a usual comment. More of them make it longer, and crowd out no failure.
const USUAL: usize = 4;
/// The rest are folded away.
const OPEN: usize = 10;
/// Bytes of the folded ones, which leaves the failures room within a forge's limit.
const LONGEST_FOLD: usize = 36_000;

pub struct Table {
    pub text: String,
    /// The bytes that a usual table would not have.
    pub surplus: usize,
}

impl Table {
    pub fn new(links: &Links<'_>, head: &Head, rows: &[Told<'_>]) -> Self {
        let mut rows = Vec::from_iter(rows);
        rows.sort_by_key(|told| urgency(&told.standing));
        let lines: Vec<String> = rows.iter().map(|told| line(links, head, told)).collect();
        if lines.is_empty() {
            return Self { text: String::new(), surplus: 0 };
        }
        let (open, rest) = lines.split_at(OPEN.min(lines.len()));
        let mut text = format!("{HEADER}{}", open.concat());
        if !rest.is_empty() {
            text += &format!("\n\n{}", fold(rest));
        }
        let usual = HEADER.len() + lines.iter().take(USUAL).map(String::len).sum::<usize>();
        Self { surplus: text.len() - usual, text }
    }
}

fn fold(lines: &[String]) -> String {
    let mut table = HEADER.to_owned();
    for (index, line) in lines.iter().enumerate() {
        if table.len() + line.len() > LONGEST_FOLD {
            table += &format!("\n| and {} more | | |", lines.len() - index);
            break;
        }
        table += line;
    }
    folded(&counted(lines.len(), "more builder"), &table)
}

fn line(links: &Links<'_>, head: &Head, told: &Told<'_>) -> String {
    let name = Markdown.name(told.row.builder.as_str());
    let name = told.row.build.map_or(name.clone(), |build| link(&name, &links.build(build)));
    // Renderers disagree on a backslash before an escaped pipe, so a cell has none at all.
    let result = result(head, told).replace('|', "¦");
    format!("\n| {name} | {result} | {} |", told.row.tests().unwrap_or_default())
}

fn result(head: &Head, Told { row, standing }: &Told<'_>) -> String {
    let with = |word: &str, why: &str| format!("{word}. {}", Markdown.sentence(why));
    let tells_of_machine = row.findings.iter().any(|one| one.verdict == Verdict::Machine);
    match standing {
        Standing::Failed => "❌ **Failed**".to_owned(),
        Standing::Conflict => "❌ **Conflict**".to_owned(),
        Standing::BaseBroken => {
            format!("⚠️ Not tested: {} is broken", Markdown.name(&head.base_branch))
        }
        // These two are explained elsewhere in the comment.
        Standing::Error(_) if tells_of_machine => "⚠️ Machine trouble".to_owned(),
        Standing::Cancelled(_) if head.ended.is_some() => "Cancelled".to_owned(),
        Standing::Error(why) => with("⚠️ Machine trouble", why),
        Standing::NotTested(why) => with("⚠️ Not tested", why),
        Standing::Cancelled(why) => with("Cancelled", why),
        Standing::AwaitingApproval => "Waiting for approval".to_owned(),
        Standing::NotAdmitted => "Waiting: no worker admits it".to_owned(),
        Standing::Judging => "Checking whose failure it is".to_owned(),
        Standing::Queued | Standing::Running => "Testing".to_owned(),
        Standing::Draft => "Waiting while it is a draft".to_owned(),
        Standing::Excused => "✅ Passed, failures excused".to_owned(),
        Standing::Passed => "✅ Passed".to_owned(),
    }
}
