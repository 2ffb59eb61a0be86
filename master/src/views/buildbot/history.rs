//! Builds, requests, buildsets and changes, which the database filters, orders and pages.

use anyhow::Context;
use domain::buildbot::Key;
use domain::buildbot::query::{Filter, Op, Query, check_size};
use domain::buildbot::route::{BuildKey, Owner};
use serde_json::{Value, json};
use tokio::sync::Semaphore;

use super::Asked;
use crate::Error;
use crate::store::buildbot::{BUILDS, CHANGES, REQUESTS, Table};

/// A filter with no index reads all history, so these queries never get all of the store's readers.
static TURNS: Semaphore = Semaphore::const_new(2);

impl Asked<'_> {
    pub(super) async fn all(&self, table: &Table) -> Result<Value, Error> {
        self.select(table, &self.read_query(table.fields)?).await
    }

    pub(super) async fn by_id(&self, table: &Table, id: Option<i64>) -> Result<Value, Error> {
        let mut query = self.read_query(table.fields)?;
        query.filters.push(among(table.id(), id));
        self.select(table, &query).await
    }

    pub(super) async fn properties(&self, table: &Table, id: Option<i64>) -> Result<Value, Error> {
        let whole = Asked { query: "field=properties&property=*", ..*self };
        let found = whole.by_id(table, id).await?;
        Ok(json!({"properties": [found[table.plural][0]["properties"]], "meta": {}}))
    }

    pub(super) async fn requests(&self, builder: Option<Key>) -> Result<Value, Error> {
        let mut query = self.read_query(REQUESTS.fields)?;
        if let Some(builder) = builder {
            query.filters.push(among("builderid", self.builderid(&builder).await?));
        }
        self.select(&REQUESTS, &query).await
    }

    pub(super) async fn builds(&self, owner: Option<Owner>) -> Result<Value, Error> {
        let mut query = self.read_query(BUILDS.fields)?;
        let store = &self.coordinator.store;
        query.filters.extend(match owner {
            None => None,
            Some(Owner::Builder(key)) => Some(among("builderid", self.builderid(&key).await?)),
            Some(Owner::Worker(id)) => Some(among("workerid", [id])),
            Some(Owner::Request(id)) => Some(among("buildrequestid", [id])),
            Some(Owner::Change(id)) => {
                Some(among("buildrequestid", store.read().await?.builds_of_change(id).await?))
            }
        });

        // A build has its number while it waits, and a later one may start first. A cursor must not pass it.
        let Some((builder, after)) = query.only("builderid").zip(query.cursor("number")) else {
            return self.select(&BUILDS, &query).await;
        };
        let (waiting, highest) = store.read().await?.first_waiting(builder, after).await?;
        query.narrow("number", Op::Lt, waiting.unwrap_or(highest + 1));
        let mut reply = self.select(&BUILDS, &query).await?;
        if let Some(number) = waiting {
            reply["meta"]["waiting_number"] = number.into();
        }
        Ok(reply)
    }

    pub(super) async fn changes_of(&self, key: &BuildKey) -> Result<Value, Error> {
        let mut query = self.read_query(CHANGES.fields)?;
        let none = || self.reply(CHANGES.plural, Vec::new(), 0);
        let Some((build, _)) = self.find_build(key).await? else { return none() };
        let span = self.coordinator.store.read().await?.changes_of(build.id).await?;
        let Some((first, last)) = span else { return none() };
        query.narrow("project", Op::In, json!(build.repository));
        query.narrow("branch", Op::In, build.branch);
        query.narrow("changeid", Op::Ge, first);
        query.narrow("changeid", Op::Le, last);
        self.select(&CHANGES, &query).await
    }

    async fn select(&self, table: &Table, query: &Query) -> Result<Value, Error> {
        let _turn = TURNS.acquire().await.context("no turn to query")?;
        let mut db = self.coordinator.store.read().await?;
        let records = db.records_of(table, query, &self.coordinator.config()).await?;
        // As in Buildbot, the total of these lists is the length of the page.
        let total = records.len() as u64;
        check_size(total)?;
        self.reply(table.plural, records, total)
    }
}

fn among(field: &'static str, ids: impl IntoIterator<Item = i64>) -> Filter {
    Filter { field, op: Op::In, values: ids.into_iter().map(Value::from).collect() }
}
