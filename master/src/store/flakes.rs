//! What is on record of a test: its failures, and the passes that took its runner more than one try.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use domain::build::Step;
use domain::name::BuilderName;
use protocol::BuildId;

use super::among::Items;
use super::value::{Json, Param, Row};
use super::{Db, Tx};

/// Pairs of a test and a builder that are ranked. Those with the fewest flakes are left out.
const MOST_PAIRS: u32 = 10_000;
/// The builds that a flake rate is a share of. The index `builds_rated` has the same words.
const COUNTED: &str = "cause <> 'probe' AND outcome IN ('passed', 'failed')";

/// One test's flakes on one builder.
pub struct Flakes {
    pub test: String,
    pub builder: BuilderName,
    pub builds: u32,
    pub last: BuildId,
}

impl Db {
    /// The id after which the last `count` builds come.
    pub async fn before_last_builds(&mut self, count: u32) -> Result<BuildId> {
        let sql = "SELECT COALESCE(MAX(id), 0) - $1 AS edge FROM builds";
        self.one(sql, &[&count], |row| row.get("edge")).await
    }

    /// How many of these builders' builds after this one count towards a flake rate.
    pub async fn build_counts(
        &mut self,
        builders: &BTreeSet<&BuilderName>,
        after: BuildId,
    ) -> Result<HashMap<BuilderName, u32>> {
        let sql = format!(
            "SELECT name, (SELECT COUNT(*) FROM builds WHERE builder = name AND id > $1 AND {COUNTED}) AS total
             FROM builders WHERE name {}",
            self.among(2, Items::Text)
        );
        let count = |row: &Row| Ok((row.get("name")?, row.get("total")?));
        Ok(HashMap::from_iter(self.all(&sql, &[&after, &Json(builders)], count).await?))
    }

    /// In the builds that [`build_counts`](Self::build_counts) counts, of one test or of all.
    pub async fn flakes(&mut self, after: BuildId, test: Option<&str>) -> Result<Vec<Flakes>> {
        let mut params: Vec<&dyn Param> = vec![&after, &MOST_PAIRS];
        params.extend(test.as_ref().map(|test| test as &dyn Param));
        let (failed, passed) =
            if test.is_some() { ("AND subject = $3", "AND test = $3") } else { ("", "") };
        // SQLite keeps the order of a CROSS JOIN.
        let sql = format!(
            "SELECT test, builder, COUNT(DISTINCT id) AS total, MAX(id) AS newest FROM (
                 SELECT subject AS test, build FROM failures WHERE is_test AND verdict = 'flaky' AND build > $1 {failed}
                 UNION ALL SELECT test, build FROM flaky_passes WHERE build > $1 {passed}) AS flakes
             CROSS JOIN builds WHERE id = flakes.build AND {COUNTED}
             GROUP BY test, builder ORDER BY total DESC, test, builder LIMIT $2"
        );
        self.all(&sql, &params, |row| {
            Ok(Flakes {
                test: row.get("test")?,
                builder: row.get("builder")?,
                builds: row.get("total")?,
                last: row.get("newest")?,
            })
        })
        .await
    }

    /// The builds before this one in which the test failed or took several tries, newest first and without probes.
    pub async fn builds_with_test(
        &mut self,
        test: &str,
        before: BuildId,
        limit: u32,
    ) -> Result<Vec<BuildId>> {
        let newest =
            "AND build < $2 AND (SELECT cause FROM builds WHERE builds.id = build) <> 'probe'
                      ORDER BY build DESC LIMIT $3";
        let sql = format!(
            "SELECT build FROM (SELECT DISTINCT build FROM failures WHERE is_test AND subject = $1 {newest}) AS failed
             UNION SELECT build FROM (SELECT build FROM flaky_passes WHERE test = $1 {newest}) AS passed
             ORDER BY build DESC LIMIT $3"
        );
        self.all(&sql, &[&test, &before, &limit], |row| row.get("build")).await
    }
}

impl Tx {
    pub(super) async fn add_flaky_passes(&mut self, build: BuildId, step: &Step) -> Result<()> {
        let sql = "INSERT INTO flaky_passes (build, test) VALUES ($1, $2) ON CONFLICT DO NOTHING";
        for test in &step.flaky {
            self.execute(sql, &[&build, test]).await?;
        }
        Ok(())
    }
}
