//! Incidents, their suspects and their timelines.

use anyhow::{Context, Result};
use domain::build::Build;
use domain::incident::{Event, Incident, IncidentId, Suspect};
use domain::name::BuilderName;
use jiff::Timestamp;
use protocol::BuildId;

use super::builds::build;
use super::sql::Params;
use super::value::{Json, Row};
use super::{Db, Tx};

/// The newest events of a timeline that are read.
const EVENTS: u32 = 500;

#[derive(Debug, Default)]
pub struct IncidentFilter {
    pub unclosed: bool,
    pub builder: Option<BuilderName>,
    pub before: Option<IncidentId>,
    pub limit: u32,
}

impl Db {
    pub async fn incident(&mut self, id: IncidentId) -> Result<Option<Incident>> {
        self.optional("SELECT * FROM incidents WHERE id = $1", &[&id], incident).await
    }

    /// For an id that came from the store.
    pub async fn known_incident(&mut self, id: IncidentId) -> Result<Incident> {
        self.incident(id).await?.with_context(|| format!("incident {id} is gone"))
    }

    /// Newest first.
    pub async fn incidents(&mut self, filter: &IncidentFilter) -> Result<Vec<Incident>> {
        let before = filter.before.unwrap_or(IncidentId(i64::MAX));
        let unclosed = if filter.unclosed {
            "AND id IN (SELECT id FROM incidents WHERE state <> 'closed')"
        } else {
            ""
        };
        let of_builder = match filter.builder {
            Some(_) if filter.unclosed => {
                "EXISTS (SELECT 1 FROM symptoms WHERE incident = incidents.id AND builder = $3)"
            }
            Some(_) => {
                "id IN (SELECT DISTINCT incident FROM symptoms WHERE builder = $3 AND incident < $1
                        ORDER BY incident DESC LIMIT $2)"
            }
            None => "$3 IS NULL",
        };
        let sql = format!(
            "SELECT * FROM incidents WHERE id < $1 AND {of_builder} {unclosed} ORDER BY id DESC LIMIT $2"
        );
        self.all(&sql, &[&before, &filter.limit, &filter.builder], incident).await
    }

    /// Oldest first.
    pub async fn suspects(&mut self, id: IncidentId) -> Result<Vec<Suspect>> {
        let sql = "SELECT json FROM suspects WHERE incident = $1";
        Ok(self.optional(sql, &[&id], |row| row.json("json")).await?.flatten().unwrap_or_default())
    }

    /// The probes that it asked for, oldest first.
    pub async fn probes_for(&mut self, id: IncidentId) -> Result<Vec<Build>> {
        self.all("SELECT * FROM builds WHERE incident = $1 ORDER BY id", &[&id], build).await
    }

    /// Oldest first.
    pub async fn timeline(&mut self, id: IncidentId) -> Result<Vec<Event>> {
        let sql = "SELECT * FROM (SELECT * FROM events WHERE incident = $1 ORDER BY id DESC LIMIT $2) AS newest
                   ORDER BY id";
        self.all(sql, &[&id, &EVENTS], |row| {
            Ok(Event { at: row.get("at")?, text: row.get("text")?, build: row.optional("build")? })
        })
        .await
    }
}

impl Tx {
    pub async fn open_incident(
        &mut self,
        first_build: BuildId,
        now: Timestamp,
    ) -> Result<IncidentId> {
        let sql = "INSERT INTO incidents (repository, branch, first_build, opened_at)
                   SELECT repository, branch, id, $2 FROM builds WHERE id = $1 RETURNING id";
        self.one(sql, &[&first_build, &now], |row| row.get("id")).await
    }

    pub async fn put_incident(&mut self, incident: &Incident) -> Result<()> {
        let sql = "UPDATE incidents
                   SET state = $2, outcome = $3, culprit = $4, proof = $5, reason = $6, first_build = $7, last_pass = $8,
                       fixed_at = $9, reverted_by = $10, bug = $11, corrected_by = $12, closed_at = $13, provisional = $14
                   WHERE id = $1";
        let (it, proof) = (incident, incident.proof.as_ref().map(Json));
        #[rustfmt::skip]
        let params: Params<'_> = &[
            &it.id, &it.state, &it.outcome, &it.culprit, &proof, &it.reason, &it.first_build, &it.last_pass,
            &it.fixed_at, &it.reverted_by, &it.bug, &it.corrected_by, &it.closed_at, &it.provisional,
        ];
        self.execute(sql, params).await.map(drop)
    }

    pub async fn put_suspects(&mut self, id: IncidentId, suspects: &[Suspect]) -> Result<()> {
        let sql = "INSERT INTO suspects (incident, json, count) VALUES ($1, $2, $3)
                   ON CONFLICT (incident) DO UPDATE SET json = $2, count = $3 WHERE suspects.json <> $2";
        self.execute(sql, &[&id, &Json(suspects), &(suspects.len() as u64)]).await.map(drop)
    }

    pub async fn add_event(
        &mut self,
        id: IncidentId,
        text: &str,
        build: Option<BuildId>,
    ) -> Result<()> {
        let sql = "INSERT INTO events (incident, at, text, build) VALUES ($1, $2, $3, $4)";
        self.execute(sql, &[&id, &Timestamp::now(), &text, &build]).await.map(drop)
    }
}

fn incident(row: &Row) -> Result<Incident> {
    Ok(Incident {
        id: row.get("id")?,
        repository: row.get("repository")?,
        branch: row.get("branch")?,
        state: row.get("state")?,
        outcome: row.optional("outcome")?,
        culprit: row.optional("culprit")?,
        proof: row.json("proof")?,
        provisional: row.get("provisional")?,
        reason: row.optional("reason")?,
        first_build: row.get("first_build")?,
        last_pass: row.optional("last_pass")?,
        fixed_at: row.optional("fixed_at")?,
        reverted_by: row.optional("reverted_by")?,
        bug: row.optional("bug")?,
        corrected_by: row.optional("corrected_by")?,
        opened_at: row.get("opened_at")?,
        closed_at: row.optional("closed_at")?,
    })
}
