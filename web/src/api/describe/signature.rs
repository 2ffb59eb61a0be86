//! What a handler's types tell of its route: who may call it, what it takes, and what it answers.

use axum::Json;
use axum::http::HeaderMap;
use axum::response::Response;
use domain::incident::IncidentId;
use protocol::BuildId;
use serde_json::json;
use utoipa::openapi::path::ParameterIn;
use utoipa::{IntoParams, PartialSchema, ToSchema};

use super::Operation;
use crate::api::extract::{Admin, Body, Keeper, Operator, OptionalBody, Path, Query};
use crate::api::replies::Created;
use crate::api::{Refusal, State};

pub trait Signature<Arguments> {
    fn describe(operation: &mut Operation);
}

/// An argument or a result.
pub trait Part {
    fn describe(_: &mut Operation) {}
}

macro_rules! signature {
    ($($argument:ident),+) => {
        impl<F, R, $($argument: Part),+> Signature<($($argument,)+)> for F
        where
            F: FnOnce($($argument),+) -> R,
            R: Future<Output: Part>,
        {
            fn describe(operation: &mut Operation) {
                $($argument::describe(operation);)+
                R::Output::describe(operation);
            }
        }
    };
}

signature!(A);
signature!(A, B);
signature!(A, B, C);
signature!(A, B, C, D);

impl Part for State {}
impl Part for HeaderMap {}
/// Its route says what it [`serves`](Operation::serves).
impl Part for Response {}

impl Part for Operator {
    fn describe(operation: &mut Operation) {
        operation.needs("the role `operator`");
    }
}

impl Part for Admin {
    fn describe(operation: &mut Operation) {
        operation.needs("the role `admin`");
    }
}

impl Part for Keeper {
    fn describe(operation: &mut Operation) {
        operation.needs("the role `admin`, or one of the worker's owners");
        Path::<String>::describe(operation);
    }
}

macro_rules! single_parameter {
    ($($type:ty),+) => {$(
        impl Part for Path<$type> {
            fn describe(operation: &mut Operation) {
                operation.takes_path(vec![json!(<$type>::schema())]);
            }
        }
    )+};
}

single_parameter!(String, BuildId, IncidentId);

impl<A: PartialSchema, B: PartialSchema> Part for Path<(A, B)> {
    fn describe(operation: &mut Operation) {
        operation.takes_path(vec![json!(A::schema()), json!(B::schema())]);
    }
}

impl<T: IntoParams> Part for Query<T> {
    fn describe(operation: &mut Operation) {
        for parameter in T::into_params(|| Some(ParameterIn::Query)) {
            // A query has no null: an `Option` is left out.
            let mut parameter = json!(parameter);
            let schema = &mut parameter["schema"];
            if let Some(kind) = schema["type"].get(0) {
                schema["type"] = kind.clone();
            } else if let Some(kinds) = schema["oneOf"].as_array() {
                *schema = json!(kinds.iter().find(|kind| kind["type"] != "null"));
            }
            parameter["allowEmptyValue"] = (parameter["required"] != true).into();
            operation.takes(parameter);
        }
        operation.refuses(400, "A parameter is not valid.");
    }
}

impl<T: ToSchema> Part for Body<T> {
    fn describe(operation: &mut Operation) {
        operation.takes_body::<T>();
        operation
            .refuses(400, "The body is not valid.")
            .refuses(408, "The body took over 30 s to arrive.")
            .refuses(413, "The body is over `server.limits.request_size`.");
    }
}

impl<T: ToSchema> Part for OptionalBody<T> {
    fn describe(operation: &mut Operation) {
        Body::<T>::describe(operation);
        let body = &mut operation.object["requestBody"];
        body["required"] = false.into();
        let schema = &mut body["content"]["application/json"]["schema"];
        *schema = json!({ "oneOf": [schema.take(), { "type": "null" }] });
    }
}

impl<T: ToSchema> Part for Json<T> {
    fn describe(operation: &mut Operation) {
        operation.answers::<T>(200, "OK.");
    }
}

impl<T: ToSchema> Part for Created<T> {
    fn describe(operation: &mut Operation) {
        operation.answers::<T>(201, "Created.");
    }
}

impl<T: Part> Part for Result<T, Refusal> {
    fn describe(operation: &mut Operation) {
        T::describe(operation);
    }
}
