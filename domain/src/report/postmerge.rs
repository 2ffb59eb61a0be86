//! The comment on a merged pull request that broke a builder.

use diagnose::counted;
use indexmap::{IndexMap, IndexSet};
use protocol::CommitHash;

use super::accusation::{broken, try_hint};
use super::cause::{Cause, causes};
use super::failures::Failures;
use super::layout::{self, Layout};
use super::phrase::Style::Markdown;
use super::phrase::{SHORT_LIST, link};
use super::{Accusation, Breakage, Fate, LONGEST_COMMENT, Links, POSTMERGE_MARKER, commit_url};

const RULE: &str = "\n\n---\n\n";

/// The comment on the pull request that brought `commit` in, with one accusation for each incident.
pub fn postmerge(links: &Links<'_>, commit: &CommitHash, accusations: &[Accusation]) -> String {
    // After a revert the author still has to mend it.
    let to_mend = those(accusations, |fate| matches!(fate, Fate::Broken | Fate::Reverted { .. }));
    let shown = if to_mend.is_empty() { those(accusations, |_| true) } else { to_mend.clone() };
    let causes = causes(breakages(&shown).flat_map(Breakage::sightings));
    let builders: IndexSet<_> = breakages(&shown).map(|breakage| &breakage.builder).collect();
    let names_builders = builders.len() > 1;
    let comment = Comment { links, commit, accusations, to_mend, causes, names_builders };
    layout::fit(0, |layout| comment.render(layout))
}

/// One comment from those of several commits of one pull request.
pub fn join(bodies: &[String]) -> String {
    let mut joined = format!("{POSTMERGE_MARKER}\n");
    for (index, body) in bodies.iter().enumerate() {
        if index > 0 {
            joined.truncate(joined.trim_end().len());
            joined.push_str(RULE);
        }
        let section = body.strip_prefix(POSTMERGE_MARKER).unwrap_or(body).trim_start();
        // Leaves room for the last line.
        if joined.len() + section.len() + 100 > LONGEST_COMMENT {
            let more = counted(bodies.len() - index, "more commit");
            joined.push_str(&format!("{more} of this pull request also broke a builder.\n"));
            break;
        }
        joined.push_str(section);
    }
    joined
}

struct Comment<'a> {
    links: &'a Links<'a>,
    commit: &'a CommitHash,
    accusations: &'a [Accusation],
    to_mend: Vec<&'a Accusation>,
    causes: Vec<Cause<'a>>,
    names_builders: bool,
}

impl Comment<'_> {
    fn render(&self, layout: Layout) -> String {
        let Self { links, commit, names_builders, .. } = *self;
        let failures = Failures { links, commit, names_builders, layout };
        let mut blocks = vec![self.heading()];
        blocks.extend(self.updates());
        if self.to_mend.is_empty() {
            blocks.extend(failures.list(&self.causes));
        } else {
            blocks.extend(failures.blocks(&self.causes));
            blocks.push(self.why());
            blocks.extend(failures.reproduce(&self.causes, self.hint().as_deref()));
        }
        format!("{POSTMERGE_MARKER}\n{}\n", blocks.join("\n\n"))
    }

    /// Says what matters most now.
    fn heading(&self) -> String {
        let any = |is: fn(&Fate) -> bool| self.accusations.iter().any(|one| is(&one.fate));
        let on = |is: fn(&Fate) -> bool| broken(breakages(&those(self.accusations, is)), Markdown);
        let still = |fate: &Fate| *fate == Fate::Broken;
        let upheld = |fate: &Fate| !matches!(fate, Fate::Retracted { .. });
        if any(still) {
            format!("### This change broke {}", on(still))
        } else if any(|fate| matches!(fate, Fate::Reverted { .. })) {
            format!("### Reverted: this change broke {}", on(upheld))
        } else if any(upheld) {
            format!("### Fixed: this change broke {}", on(upheld))
        } else {
            format!("### Retracted: this change did not break {}", on(|_| true))
        }
    }

    /// A paragraph for each thing that has happened since.
    fn updates(&self) -> Vec<String> {
        let mut by_fate: IndexMap<&Fate, Vec<&Accusation>> = IndexMap::new();
        for accusation in self.accusations {
            by_fate.entry(&accusation.fate).or_default().push(accusation);
        }
        let is_all = by_fate.len() == 1;
        let update = |(fate, accusations): (&Fate, Vec<&Accusation>)| {
            let on = format!(" on {}", broken(breakages(&accusations), Markdown));
            let on = if is_all { "" } else { &on };
            let text = match fate {
                Fate::Broken => return None,
                Fate::Fixed { at } => {
                    format!("**The failure{on} is fixed** as of {}.", self.linked(at))
                }
                // Its evidence is further down.
                Fate::Reverted { by } => {
                    return Some(format!("**This change was reverted** by {}.", self.linked(by)));
                }
                Fate::Retracted { why } => {
                    let why = Markdown.sentence(why);
                    format!("**We were wrong to blame it for the failure{on}, sorry.** {why}")
                }
            };
            Some(format!("{text} {}", self.evidence(accusations.first()?)))
        };
        by_fate.into_iter().filter_map(update).take(2 * SHORT_LIST).collect()
    }

    fn why(&self) -> String {
        let alone = !self.names_builders && self.causes.len() == 1;
        let mut reasons: IndexMap<String, Vec<String>> = IndexMap::new();
        for accusation in self.to_mend.iter().take(2 * SHORT_LIST) {
            let reason = accusation.why(self.commit, Markdown, alone);
            reasons.entry(reason).or_default().push(self.evidence(accusation));
        }
        let gap = if reasons.len() == 1 { " " } else { "\n- " };
        let lines = reasons.iter().map(|(why, links)| format!("{gap}{why} {}", links.join(" · ")));
        format!("**Why this change:**{}", String::from_iter(lines))
    }

    fn hint(&self) -> Option<String> {
        try_hint(self.causes.first()?, breakages(&self.to_mend))
    }

    fn evidence(&self, accusation: &Accusation) -> String {
        link("Evidence", &self.links.incident(accusation.incident))
    }

    fn linked(&self, commit: &CommitHash) -> String {
        let short = Markdown.name(commit.short());
        self.links.forge.map_or(short.clone(), |forge| link(&short, &commit_url(forge, commit)))
    }
}

fn those(accusations: &[Accusation], is: fn(&Fate) -> bool) -> Vec<&Accusation> {
    accusations.iter().filter(|accusation| is(&accusation.fate)).collect()
}

fn breakages<'a>(accusations: &[&'a Accusation]) -> impl Iterator<Item = &'a Breakage> {
    accusations.iter().copied().flat_map(|accusation| &accusation.breakages)
}
