//! The workspaces that were found stale, until a build cleans them.

use anyhow::Result;
use domain::build::Build;
use domain::config::Builder;
use domain::name::WorkerName;
use domain::plan;
use protocol::BuildId;

use super::{Db, Tx};

impl Db {
    /// Lists the builds that found a stale tree in the workspace that `build` would use on `worker`.
    pub async fn list_stale_tree_builds(
        &mut self,
        build: &Build,
        worker: &WorkerName,
    ) -> Result<Vec<BuildId>> {
        let sql = "SELECT id, trust FROM builds WHERE stale_tree AND builder = $1 AND worker = $2";
        let marked = self
            .all(sql, &[&build.builder, worker], |row| Ok((row.get("id")?, row.get("trust")?)))
            .await?;
        let workspace = plan::workspace(&build.builder, build.trust);
        let is_same_workspace =
            |&(_, trust): &(BuildId, _)| plan::workspace(&build.builder, trust) == workspace;
        Ok(marked.into_iter().filter(is_same_workspace).map(|(id, _)| id).collect())
    }
}

impl Tx {
    /// Makes the next build in the workspace of `build` a clean one, unless `builder` has `clean: never`.
    pub async fn mark_stale_tree(&mut self, build: BuildId, builder: &Builder) -> Result<()> {
        let sql = "UPDATE builds SET stale_tree = $2 WHERE id = $1";
        self.execute(sql, &[&build, &builder.may_be_cleaned()]).await.map(drop)
    }

    pub async fn clear_stale_tree(&mut self, build: BuildId) -> Result<()> {
        self.execute("UPDATE builds SET stale_tree = FALSE WHERE id = $1", &[&build])
            .await
            .map(drop)
    }
}
