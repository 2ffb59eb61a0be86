//! The search box.

use domain::build::{Build, BuildNumber, Commit};
use domain::lookup::Lookup;
use domain::name::{BuilderName, RepositoryName, WorkerName};
use domain::pull::PullRequestNumber;
use protocol::BuildId;
use serde::Serialize;
use utoipa::ToSchema;

use crate::store::{Db, FailureHit, FailureText};
use crate::{Coordinator, Error};

/// In characters. No test's name and no message is longer.
const LONGEST: usize = 1_000;
/// Hits of one kind.
const MOST: usize = 25;
/// One more tells that there are more.
const ASKED: u32 = MOST as u32 + 1;

#[derive(Debug, Serialize, ToSchema)]
#[serde(rename_all = "snake_case", tag = "kind")]
pub enum Hit {
    PullRequest {
        repository: RepositoryName,
        number: PullRequestNumber,
        title: String,
    },
    Commit {
        repository: RepositoryName,
        #[serde(flatten)]
        commit: Commit,
    },
    Build {
        id: BuildId,
        builder: BuilderName,
        number: BuildNumber,
    },
    Builder {
        name: BuilderName,
    },
    Worker {
        name: WorkerName,
    },
    Test {
        name: String,
    },
    Failure(FailureHit),
}

#[derive(Debug, Default, Serialize, ToSchema)]
pub struct Found {
    /// What the text names in full.
    pub exact: Vec<Hit>,
    /// What has the text in its name or its message.
    pub partial: Vec<Hit>,
    /// Some kind has more hits than are given.
    pub more: bool,
}

impl Found {
    /// The one that was surely meant.
    pub fn only(&self) -> Option<&Hit> {
        match (&self.exact[..], &self.partial[..]) {
            ([only], _) | ([], [only]) => Some(only),
            _ => None,
        }
    }

    fn add(&mut self, hits: impl IntoIterator<Item = Hit>, text: &str) {
        let (exact, partial): (Vec<_>, Vec<_>) = hits.into_iter().partition(|hit| match hit {
            Hit::PullRequest { .. } | Hit::Commit { .. } | Hit::Build { .. } => true,
            Hit::Builder { name } => name.as_str().eq_ignore_ascii_case(text),
            Hit::Worker { name } => name.as_str().eq_ignore_ascii_case(text),
            Hit::Test { name } => name == text,
            Hit::Failure(_) => false,
        });
        self.more |= partial.len() > MOST;
        self.exact.extend(exact);
        self.partial.extend(partial.into_iter().take(MOST));
    }
}

impl Coordinator {
    pub async fn search(&self, text: &str) -> Result<Found, Error> {
        let text = text.trim();
        if text.is_empty() || text.chars().count() > LONGEST {
            return Err(Error::Invalid(format!(
                "A search, `q`, has from 1 to {LONGEST} characters."
            )));
        }
        let (mut db, mut found) = (self.store.read().await?, Found::default());
        found.add(self.changes_named(&mut db, &Lookup::new(text)).await?, text);
        found.add(self.build_named(&mut db, text).await?, text);
        self.search_fleet(text, &mut found);
        // To wait for a connection while holding one could drain the pool.
        drop(db);

        let (tests, mut failures) = tokio::try_join!(
            self.search_tests(text),
            self.search_failures(FailureText::Message, text)
        )?;
        found.add(tests.into_iter().map(|name| Hit::Test { name }), text);
        // People paste the log's whole line, of which the message is only a part.
        if failures.is_empty() && found.exact.is_empty() && found.partial.is_empty() {
            failures = self.search_failures(FailureText::Excerpt, text).await?;
        }
        found.add(failures.into_iter().map(Hit::Failure), text);
        Ok(found)
    }

    async fn search_tests(&self, text: &str) -> anyhow::Result<Vec<String>> {
        let mut db = self.store.read().await?;
        let mut tests = db.tests_with(text, ASKED).await?;
        if !tests.iter().any(|name| name == text)
            && !db.builds_with_test(text, BuildId(i64::MAX), 1).await?.is_empty()
        {
            tests.push(text.to_owned());
        }
        Ok(tests)
    }

    async fn search_failures(
        &self,
        column: FailureText,
        text: &str,
    ) -> anyhow::Result<Vec<FailureHit>> {
        self.store.read().await?.failures_with(column, text, ASKED).await
    }

    fn search_fleet(&self, text: &str, found: &mut Found) {
        let (config, part) = (self.config(), text.to_lowercase());
        let has_it = |name: &str| name.to_lowercase().contains(&part);
        let builders = config.builders.keys().filter(|name| has_it(name.as_str()));
        found.add(builders.map(|name| Hit::Builder { name: name.clone() }), text);
        let workers = config.workers.keys().filter(|name| has_it(name.as_str()));
        found.add(workers.map(|name| Hit::Worker { name: name.clone() }), text);
    }

    /// Reads an id, or `BUILDER #NUMBER`.
    async fn build_named(&self, db: &mut Db, text: &str) -> anyhow::Result<Option<Hit>> {
        let build = if let Ok(id) = text.parse() {
            db.build(BuildId(id)).await?
        } else if let Some((name, digits)) = text.rsplit_once('#')
            && let Ok(number) = digits.trim().parse()
            && let Some(builder) = self.builder_meant(name.trim())
        {
            db.numbered_build(&builder, BuildNumber(number)).await?
        } else {
            None
        };
        Ok(build.map(|Build { id, builder, number, .. }| Hit::Build { id, builder, number }))
    }

    /// One that has left the configuration has to be spelt exactly.
    fn builder_meant(&self, name: &str) -> Option<BuilderName> {
        let config = self.config();
        let alike = config.builders.keys().filter(|it| it.as_str().eq_ignore_ascii_case(name));
        alike.min_by_key(|it| it.as_str() != name).cloned().or_else(|| name.parse().ok())
    }

    /// The pull requests and commits that it stands for.
    async fn changes_named(&self, db: &mut Db, lookup: &Lookup) -> anyhow::Result<Vec<Hit>> {
        let (config, mut hits) = (self.config(), Vec::new());
        for (name, repository) in &config.repositories {
            if let Some(number) = lookup.pull_request
                && lookup.fits(repository.forge.as_ref())
                && let Some(pull) = db.pull_request(name, number).await?
            {
                hits.push(Hit::PullRequest { repository: name.clone(), number, title: pull.title });
            }
            if let Some(start) = &lookup.commit
                && let Some(commit) = self.find_commit(db, name, start).await?
            {
                hits.push(Hit::Commit { repository: name.clone(), commit });
            }
        }
        Ok(hits)
    }
}
