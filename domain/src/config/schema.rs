//! The JSON Schema that editors complete and check `builders.yaml` with.
//!
//! It is about shape only, and never stricter than `check`: an editor types `007` as a number, and we read its text.

use serde_json::{Map, Value as Json, json};

use super::keys::Root;
use super::read::Read;

/// A text that a matrix fills in, which may stand for any key or value of a builder.
const MATRIX: &str = r"\$\{\{\s*matrix\.";

pub fn schema() -> Json {
    let mut schema = Schema::default();
    Root::schema(&mut schema);
    let mut root = schema.definitions.remove("Root").unwrap_or_default();
    root["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    root["title"] = json!("Buildwright's builders.yaml");
    root["definitions"] = Json::Object(schema.definitions);
    root["definitions"]["Worker"]["anyOf"] =
        json!([{"required": ["token_sha256"]}, {"required": ["launch"]}]);
    root
}

#[derive(Default)]
pub struct Schema {
    definitions: Map<String, Json>,
    /// Inside a builder or a template any key may be inherited, and so be left out or be null.
    inheriting: bool,
}

pub struct Key {
    name: &'static str,
    required: bool,
    schema: Json,
}

impl Schema {
    pub fn scalar() -> Json {
        json!({"type": ["string", "number", "boolean"]})
    }

    pub fn inheriting<T: Read>(&mut self) -> Json {
        self.inheriting = true;
        let schema = T::schema(self);
        self.inheriting = false;
        schema
    }

    /// The value of some key.
    pub fn entry<T: Read>(&mut self) -> Json {
        if !self.inheriting {
            return T::schema(self);
        }
        json!({"anyOf": [T::schema(self), {"type": ["null", "string"], "pattern": MATRIX}]})
    }

    pub fn or_matrix(&self, schema: Json) -> Json {
        match self.inheriting && schema != Self::scalar() {
            true => json!({"anyOf": [schema, {"type": "string", "pattern": MATRIX}]}),
            false => schema,
        }
    }

    pub fn key<T: Read>(&mut self, name: &'static str, description: &str) -> Key {
        let required = T::absent().is_none() && !self.inheriting;
        let mut schema = self.entry::<T>();
        // Draft 7 ignores whatever stands beside a reference.
        if schema.get("$ref").is_some() {
            schema = json!({"allOf": [schema]});
        }
        schema["description"] = json!(description.trim());
        Key { name, required, schema }
    }

    pub fn record(&mut self, name: &str, keys: impl FnOnce(&mut Self) -> Vec<Key>) -> Json {
        if !self.definitions.contains_key(name) {
            let keys = keys(self);
            let required: Vec<_> =
                keys.iter().filter(|key| key.required).map(|key| key.name).collect();
            let properties: Map<_, _> =
                keys.into_iter().map(|key| (key.name.to_owned(), key.schema)).collect();
            let mut record = json!({
                "type": "object",
                "properties": properties,
                "required": required,
                "additionalProperties": false,
            });
            if self.inheriting {
                record["patternProperties"] = json!({MATRIX: true});
            }
            self.definitions.insert(name.to_owned(), record);
        }
        json!({"$ref": format!("#/definitions/{name}")})
    }
}
