//! Gives a plan its secrets on its way to the worker. They are stored nowhere.

use anyhow::{Context, Result};
use protocol::{Plan, SecretValue};

use crate::{Coordinator, secret};

/// The plan with the values that its steps ask for, if its commit is trusted. Or a sentence on one that is unreadable.
pub async fn supply(coordinator: &Coordinator, plan: &Plan) -> Result<Result<Plan, String>> {
    let (wanted, mut supplied) = (plan.wanted_secrets(), plan.clone());
    if wanted.is_empty() {
        return Ok(Ok(supplied));
    }
    let mut db = coordinator.store.read().await?;
    if !db.build(plan.build).await?.is_some_and(|build| build.trust.is_trusted()) {
        return Ok(Ok(supplied));
    }
    let basis = db.basis(plan.build).await?.context("a running build has no recipe")?;
    drop(db);
    for (secret, id) in basis.recipe.secrets() {
        let Some(name) = wanted.get(&id) else { continue };
        match secret::read(secret).await {
            Ok(value) => drop(supplied.secrets.insert(id, SecretValue(value))),
            Err(error) => return Ok(Err(format!("It needs the secret {name}, but {error}."))),
        }
    }
    Ok(Ok(supplied))
}
