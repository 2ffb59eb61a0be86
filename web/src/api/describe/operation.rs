//! The description of one method of one route.

use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::api::refusal::Problem;

pub struct Operation {
    pub(super) method: &'static str,
    pub(super) path: String,
    /// OpenAPI's Operation Object.
    pub(super) object: Value,
    /// Each gives schemas that it refers to. They take megabytes, so they are made only for the description.
    pub(super) types: Vec<fn() -> Schemas>,
}

/// By name.
type Schemas = Vec<(String, Value)>;

impl Operation {
    pub(super) fn new(method: &'static str, path: &str, summary: &str) -> Self {
        let object = json!({
            "operationId": format!("{method}{}", path.replace("/{", "_by_").replace('}', "").replace('/', "_")),
            "tags": [path.split('/').nth(1)],
            "summary": summary,
            "parameters": [],
            "security": [{}, { "token": [] }],
        });
        let mut new = Self { method, path: path.to_owned(), object, types: Vec::new() };
        new.refuses(401, "The token is unknown, or one is needed.")
            .refuses(403, "The token or the session does not allow this.")
            .refuses(500, "The coordinator failed. Its log has the cause.");
        new
    }

    /// Adds to what the summary says.
    pub fn note(&mut self, text: &str) -> &mut Self {
        append(&mut self.object["description"], text);
        self
    }

    /// Adds a reason for an error of this status.
    pub fn refuses(&mut self, status: u16, when: &str) -> &mut Self {
        self.answers::<Problem>(status, when);
        self
    }

    /// For a handler that makes its own response: a file, whole or in part.
    pub fn serves(&mut self, media_type: &str) -> &mut Self {
        for (status, what) in [("200", "All of it."), ("206", "The part that `Range` asks for.")] {
            self.object["responses"][status] =
                json!({ "description": what, "content": { media_type: {} } });
        }
        self.takes(json!({
            "name": "Range",
            "in": "header",
            "description": "One range, such as `bytes=1000-`. Any other value is ignored.",
            "schema": { "type": "string" },
        }));
        self.refuses(416, "The range starts past the end.")
    }

    pub(super) fn needs(&mut self, who: &str) {
        self.object["security"] = json!([{ "token": [] }]);
        self.note(&format!("Needs {who}."));
        self.refuses(502, "The forge does not say whether a signed-in user has write access.");
    }

    pub(super) fn takes(&mut self, parameter: Value) {
        if let Value::Array(parameters) = &mut self.object["parameters"] {
            parameters.push(parameter);
        }
    }

    /// The schemas of the path's parameters, in order.
    pub(super) fn takes_path(&mut self, schemas: Vec<Value>) {
        let path = self.path.clone();
        let names = path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        for (name, schema) in names.zip(schemas) {
            self.takes(json!({ "name": name, "in": "path", "required": true, "schema": schema }));
        }
        self.refuses(404, "The path names nothing that exists.");
    }

    pub(super) fn takes_body<T: ToSchema>(&mut self) {
        self.types.push(types_of::<T>);
        self.object["requestBody"] = json!({ "required": true, "content": content::<T>() });
    }

    pub(super) fn answers<T: ToSchema>(&mut self, status: u16, when: &str) {
        self.types.push(|| {
            let mut types = types_of::<T>();
            types.iter_mut().for_each(|(_, schema)| require_all(schema));
            types
        });
        let response = &mut self.object["responses"][status.to_string()];
        response["content"] = content::<T>();
        append(&mut response["description"], when);
    }
}

fn append(text: &mut Value, more: &str) {
    *text = text.as_str().map_or_else(|| more.to_owned(), |text| format!("{text} {more}")).into();
}

fn content<T: ToSchema>() -> Value {
    let place = format!("#/components/schemas/{}", T::name());
    json!({ "application/json": { "schema": { "$ref": place } } })
}

fn types_of<T: ToSchema>() -> Schemas {
    let mut types = vec![(T::name().into_owned(), T::schema())];
    T::schemas(&mut types);
    types.into_iter().map(|(name, schema)| (name, json!(schema))).collect()
}

/// An answer has every field, if only as null. utoipa would call those optional, as they are in a request.
fn require_all(schema: &mut Value) {
    if let Some(Value::Object(fields)) = schema.get("properties") {
        schema["required"] = fields.keys().cloned().collect();
    }
    for key in ["allOf", "oneOf"] {
        if let Some(Value::Array(parts)) = schema.get_mut(key) {
            parts.iter_mut().for_each(require_all);
        }
    }
}
