//! Every page and every list of the API, each asked for many times and about different things.

use std::time::{Duration, Instant};

use anyhow::Result;
use fastrand::Rng;
use protocol::BuildId;

use crate::api::Api;
use crate::site::{BUILDERS, Site, WORKERS};

/// A word in capitals stands for one that is drawn anew for each request.
const ROUTES: &[&str] = &[
    "",
    "audit",
    "badges/BUILDER.svg",
    "badges/BUILDER.svg?branch=main",
    "builders",
    "builders/BUILDER",
    "builders/BUILDER?before=BUILD",
    "builds/BUILD",
    "builds/FAILED",
    "builds/LOUD/steps/8?line=LINE",
    "builds/QUEUED",
    "builds/RUNNING",
    "builds/RUNNING/steps/1",
    "commits/project/COMMIT",
    "commits/project/RECENT",
    "console",
    "console?from=COMMIT",
    "incidents",
    "incidents/INCIDENT",
    "pulls/project/PULL",
    "queue",
    "search?q=TEST",
    "search?q=nothing+PULL",
    "tests",
    "tests/history?name=TEST",
    "workers",
    "workers/WORKER",
    "metrics",
    "api/v1/audit",
    "api/v1/builders",
    "api/v1/builds",
    "api/v1/builds/FAILED",
    "api/v1/builds?builder=BUILDER",
    "api/v1/builds?commit=COMMIT",
    "api/v1/builds?cursor=BUILD&limit=1000",
    "api/v1/commits/project/COMMIT",
    "api/v1/console",
    "api/v1/incidents",
    "api/v1/incidents/INCIDENT",
    "api/v1/incidents?builder=BUILDER",
    // As many as a builder has in the shorter history.
    "api/v1/incidents?builder=BUILDER&limit=15",
    "api/v1/incidents?open=true",
    "api/v1/pulls/project/PULL",
    "api/v1/queue",
    "api/v1/reports",
    "api/v1/reports?kind=comment&state=due",
    "api/v1/repositories",
    "api/v1/search?q=nothing+PULL",
    "api/v1/tests",
    "api/v1/tests/history?name=TEST",
    "api/v1/workers",
    "api/v1/workers/WORKER",
    "buildbot/api/v2/builders",
    "buildbot/api/v2/builders/BUILDER/builds?limit=40&order=-number",
    "buildbot/api/v2/builders/BUILDER/builds?number__gt=PULL&limit=100&order=number",
    "buildbot/api/v2/buildrequests?complete=0&limit=100",
    "buildbot/api/v2/builds/BUILD/steps",
    "buildbot/api/v2/builds?buildid__gt=BUILD&limit=100",
    "buildbot/api/v2/builds?results=2&order=-buildid&limit=100",
    "buildbot/api/v2/buildsets?bsid__gt=BUILD&limit=100",
    "buildbot/api/v2/changes/PULL/builds",
    "buildbot/api/v2/changes?limit=100",
    "buildbot/api/v2/workers",
    "buildbot/api/v2/workers/SLOT/builds?limit=40&order=-buildid",
];

/// With what it stands for.
type Word = (&'static str, String);

pub struct Timing {
    pub route: &'static str,
    /// Shortest first.
    samples: Vec<Duration>,
}

impl Timing {
    pub fn percentile(&self, percent: usize) -> Duration {
        self.samples[(self.samples.len() * percent).div_ceil(100) - 1]
    }
}

/// One request at a time, and the routes in turn.
pub async fn time(
    site: &Site,
    api: &Api,
    loud: BuildId,
    rounds: usize,
    only: &str,
) -> Result<Vec<Timing>> {
    let routes = ROUTES.iter().filter(|route| route.contains(only));
    let mut timings = Vec::from_iter(routes.map(|route| Timing { route, samples: Vec::new() }));
    let mut random = Rng::with_seed(1);
    for _ in 0..rounds {
        let queue = api.json("api/v1/queue?limit=1").await?;
        let first = |list: &str| queue[list][0]["id"].to_string();
        let present = [
            ("LOUD", loud.to_string()),
            ("QUEUED", first("queued")),
            ("RUNNING", first("running")),
        ];
        for timing in &mut timings {
            let path = fill(timing.route, present.iter().chain(&draw(site, &mut random)));
            let began = Instant::now();
            api.get(&path).await?;
            timing.samples.push(began.elapsed());
        }
    }
    timings.iter_mut().for_each(|timing| timing.samples.sort());
    Ok(timings)
}

fn fill<'a>(route: &str, words: impl Iterator<Item = &'a Word>) -> String {
    words.fold(route.to_owned(), |path, (word, value)| path.replace(word, value))
}

/// Things from the stored history.
fn draw(site: &Site, random: &mut Rng) -> Vec<Word> {
    let (extent, commits) = (site.extent, &site.commits);
    let round = random.u64(1..extent.rounds());
    vec![
        ("BUILDER", format!("builder-{}", random.u64(..BUILDERS))),
        ("BUILD", random.u64(1..=extent.builds).to_string()),
        // See history.sql.
        ("FAILED", (round * BUILDERS + 13 * round % 20 + 1).to_string()),
        ("LINE", random.u32(1..900_000).to_string()),
        ("COMMIT", commits[random.usize(..commits.len())].clone()),
        ("RECENT", commits[commits.len() - random.usize(1..10)].clone()),
        ("INCIDENT", random.u64(1..=extent.incidents()).to_string()),
        ("PULL", round.to_string()),
        ("WORKER", format!("worker-{}", random.u64(..WORKERS))),
        ("SLOT", random.u64(1..=WORKERS).to_string()),
        ("TEST", format!("LLVM+::+CodeGen/X86/case-{}.ll", random.u32(..97))),
    ]
}
