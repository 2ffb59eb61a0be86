//! Builds the router and its OpenAPI description together, so that neither can have a route that the other lacks.

mod operation;
mod signature;

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use axum::handler::Handler;
use axum::routing::{MethodFilter, get, on};
use axum::{Json, Router};
use master::Coordinator;
use serde_json::{Value, json};

use self::operation::Operation;
use self::signature::Signature;
use super::State;

const ABOUT: &str = "\
Reading needs no token, unless `server.read` is `signed_in`. Every error is `{\"error\": \"a sentence\"}`, and 401 and \
403 come before any other check. Times are RFC 3339. An empty parameter counts as left out. More fields and more \
values may come. The forges' webhooks and the workers' own routes are not described here.";

#[derive(Default)]
pub struct Routes {
    router: Router<Arc<Coordinator>>,
    operations: Vec<Operation>,
}

impl Routes {
    /// `path` is below `/api/v1`.
    pub fn get<H, T, A>(&mut self, path: &str, handler: H, summary: &str) -> &mut Operation
    where
        H: Handler<T, Arc<Coordinator>> + Signature<A>,
        T: 'static,
    {
        self.add(MethodFilter::GET, Operation::new("get", path, summary), handler)
    }

    pub fn post<H, T, A>(&mut self, path: &str, handler: H, summary: &str) -> &mut Operation
    where
        H: Handler<T, Arc<Coordinator>> + Signature<A>,
        T: 'static,
    {
        self.add(MethodFilter::POST, Operation::new("post", path, summary), handler)
    }

    fn add<H, T, A>(
        &mut self,
        method: MethodFilter,
        mut new: Operation,
        handler: H,
    ) -> &mut Operation
    where
        H: Handler<T, Arc<Coordinator>> + Signature<A>,
        T: 'static,
    {
        H::describe(&mut new);
        let router = std::mem::take(&mut self.router);
        self.router = router.route(&format!("/v1{}", new.path), on(method, handler));
        self.operations.push_mut(new)
    }

    /// With the description at `/v1/openapi.json`, which is made when somebody first asks for it.
    pub fn router(all: fn() -> Self) -> Router<Arc<Coordinator>> {
        let description = Arc::new(LazyLock::new(move || description(all().operations)));
        let serve = async move |coordinator: State| {
            let mut description = Value::clone(&description);
            // Only the path, as the host that this was read from is one that works.
            let dashboard = coordinator.url();
            let prefix = Some(dashboard.path().trim_end_matches('/')).filter(|it| !it.is_empty());
            description["servers"] = json!([{ "url": prefix.unwrap_or("/") }]);
            Json(description)
        };
        all().router.route("/v1/openapi.json", get(serve))
    }
}

fn description(operations: Vec<Operation>) -> Value {
    let (mut paths, mut schemas) = (json!({}), BTreeMap::new());
    for Operation { method, path, object, types } in operations {
        paths[format!("/api/v1{path}")][method] = object;
        for (name, schema) in types.into_iter().flat_map(|make| make()) {
            let known = schemas.entry(name.clone()).or_insert_with(|| schema.clone());
            debug_assert_eq!(*known, schema, "two types that we serve are called {name}");
        }
    }
    let mut description = json!({
        "openapi": "3.1.0",
        "info": { "title": "Buildwright", "version": env!("CARGO_PKG_VERSION"), "description": ABOUT },
        "paths": paths,
        "components": {
            "schemas": schemas,
            "securitySchemes": {
                "token": {
                    "type": "http",
                    "scheme": "bearer",
                    "description": "A token whose hash is under `tokens` in the configuration. A sign-in's cookie \
                                    serves too; an action then needs the header `X-CSRF-Token`.",
                },
            },
        },
    });
    widen_unsigned(&mut description);
    description
}

/// utoipa calls a `u32` an `int32`, which holds only half of them.
fn widen_unsigned(value: &mut Value) {
    if value["format"] == "int32" && value["minimum"] == 0 && value["maximum"].is_null() {
        value["format"] = "int64".into();
        value["maximum"] = u32::MAX.into();
    }
    match value {
        Value::Object(fields) => fields.values_mut().for_each(widen_unsigned),
        Value::Array(items) => items.iter_mut().for_each(widen_unsigned),
        _ => {}
    }
}
