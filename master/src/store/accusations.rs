//! Every commit that an incident has blamed, and whether we took that back.

use std::collections::HashMap;

use anyhow::Result;
use domain::incident::{Blame, IncidentId, Proof, Record};
use domain::name::{BuilderName, RepositoryName};
use protocol::CommitHash;

use super::value::{Json, Row};
use super::{Db, Tx};

impl Db {
    pub async fn blames_by(&mut self, id: IncidentId) -> Result<Vec<Blame>> {
        self.all("SELECT * FROM accusations WHERE incident = $1 ORDER BY id", &[&id], blame).await
    }

    pub async fn blames_on(
        &mut self,
        repository: &RepositoryName,
        commit: &CommitHash,
    ) -> Result<Vec<Blame>> {
        let sql = "SELECT accusations.* FROM accusations JOIN incidents ON incidents.id = incident
                   WHERE commit_hash = $2 AND repository = $1 ORDER BY accusations.id";
        self.all(sql, &[repository, commit], blame).await
    }

    /// What each builder's own searches have claimed.
    pub async fn records(&mut self) -> Result<HashMap<BuilderName, Record>> {
        let sql = "SELECT name, accusations, retractions FROM builders WHERE accusations > 0";
        self.all(sql, &[], |row| {
            let record = Record {
                accusations: row.get("accusations")?,
                retractions: row.get("retractions")?,
            };
            Ok((row.get("name")?, record))
        })
        .await
        .map(HashMap::from_iter)
    }
}

impl Tx {
    /// `builder` is the one whose search says so. An operator's word counts for none.
    pub async fn accuse(
        &mut self,
        id: IncidentId,
        commit: &CommitHash,
        proof: &Proof,
        builder: Option<BuilderName>,
    ) -> Result<()> {
        let earlier = "FROM accusations WHERE incident = $1 AND commit_hash = $2";
        let sql = format!(
            "UPDATE builders SET accusations = accusations + 1 WHERE name = $3 AND NOT EXISTS (SELECT 1 {earlier})"
        );
        self.execute(&sql, &[&id, commit, &builder]).await?;
        let sql = format!(
            "UPDATE builders SET retractions = retractions - 1
             WHERE name = (SELECT builder {earlier} AND retraction IS NOT NULL)"
        );
        self.execute(&sql, &[&id, commit]).await?;
        let sql = "INSERT INTO accusations (incident, commit_hash, proof, builder) VALUES ($1, $2, $3, $4)
                   ON CONFLICT (incident, commit_hash) DO UPDATE SET proof = $3, retraction = NULL";
        self.execute(sql, &[&id, commit, &Json(proof), &builder]).await.map(drop)
    }

    pub async fn retract(&mut self, id: IncidentId, why: &str) -> Result<()> {
        let sql =
            "UPDATE accusations SET retraction = $2 WHERE incident = $1 AND retraction IS NULL
                   RETURNING builder";
        let accuser = |row: &Row| row.optional::<BuilderName>("builder");
        for builder in self.all(sql, &[&id, &why], accuser).await? {
            let sql = "UPDATE builders SET retractions = retractions + 1 WHERE name = $1";
            self.execute(sql, &[&builder]).await?;
        }
        Ok(())
    }
}

fn blame(row: &Row) -> Result<Blame> {
    Ok(Blame {
        incident: row.get("incident")?,
        commit: row.get("commit_hash")?,
        proof: serde_json::from_str(&row.get::<String>("proof")?)?,
        retraction: row.optional("retraction")?,
    })
}
