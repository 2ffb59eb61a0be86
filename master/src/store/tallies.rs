//! What a list shows beside each incident, read for the whole list at once.

use std::collections::HashMap;

use anyhow::Result;
use domain::build::{Commit, StepFailure};
use domain::incident::IncidentId;
use domain::name::BuilderName;

use super::Db;
use super::among::Items;
use super::commits::commit;
use super::steps::failure;
use super::value::{Json, Row};

#[derive(Default)]
pub struct Tally {
    /// The one that searches first.
    pub builders: Vec<BuilderName>,
    pub lead: Option<StepFailure>,
    pub failures: u32,
    pub suspects: u32,
    pub probes: u32,
    pub culprit: Option<Commit>,
}

impl Db {
    pub async fn tallies(&mut self, ids: &[IncidentId]) -> Result<HashMap<IncidentId, Tally>> {
        let (among, ids) = (self.among(1, Items::BigInt), Json(ids));
        let sql = format!(
            "SELECT incidents.id AS its, failures.*,
                    (SELECT COUNT(DISTINCT mark) FROM symptoms WHERE incident = incidents.id) AS marks,
                    COALESCE((SELECT count FROM suspects WHERE incident = incidents.id), 0) AS suspects,
                    (SELECT COUNT(*) FROM builds WHERE incident = incidents.id) AS probes
             FROM incidents LEFT JOIN failures ON failures.id = (
                 SELECT id FROM failures WHERE build = first_build AND mark = (
                     SELECT mark FROM symptoms WHERE incident = incidents.id AND first + 0 = first_build
                     ORDER BY id + 0 LIMIT 1)
                 ORDER BY id + 0 LIMIT 1)
             WHERE incidents.id {among}"
        );
        let mut tallies = HashMap::from_iter(self.all(&sql, &[&ids], tally).await?);

        let sql = format!(
            "SELECT incident, builder FROM symptoms JOIN incidents ON incidents.id = incident WHERE incident {among}
             GROUP BY incident, builder ORDER BY MIN(CASE WHEN first = first_build THEN 0 ELSE 1 END), MIN(symptoms.id)"
        );
        let builder = |row: &Row| Ok((row.get("incident")?, row.get("builder")?));
        for (id, builder) in self.all(&sql, &[&ids], builder).await? {
            tallies.entry(id).or_default().builders.push(builder);
        }

        let sql = format!(
            "SELECT id, commits.* FROM incidents
             JOIN commits ON commits.repository = incidents.repository AND hash = culprit WHERE id {among}"
        );
        let culprit = |row: &Row| Ok((row.get("id")?, commit(row)?));
        for (id, culprit) in self.all(&sql, &[&ids], culprit).await? {
            tallies.entry(id).or_default().culprit = Some(culprit);
        }
        Ok(tallies)
    }
}

fn tally(row: &Row) -> Result<(IncidentId, Tally)> {
    let tally = Tally {
        lead: row.optional::<i64>("id")?.map(|_| failure(row)).transpose()?,
        failures: row.get("marks")?,
        suspects: row.get("suspects")?,
        probes: row.get("probes")?,
        ..Tally::default()
    };
    Ok((row.get("its")?, tally))
}
