//! The schema agrees with the configurations that `check` accepts, and with the reference.

use super::*;

fn schema() -> Value {
    serde_json::from_str(&stdout(&buildwright(ROOT, &["schema"]), 0)).unwrap()
}

/// Validates as an editor would. It knows only the keywords that we use, and panics at any other.
fn accepts(root: &Value, schema: &Value, value: &Value) -> bool {
    let list = |json: &Value| json.as_array().cloned().unwrap_or_else(|| vec![json.clone()]);
    let fields = || value.as_object().into_iter().flatten();
    if let Some(verdict) = schema.as_bool() {
        return verdict;
    }
    schema.as_object().unwrap().iter().all(|(keyword, rule)| match keyword.as_str() {
        "$schema" | "title" | "description" | "definitions" => true,
        "$ref" => accepts(root, root.pointer(&rule.as_str().unwrap()[1..]).unwrap(), value),
        "anyOf" => list(rule).iter().any(|schema| accepts(root, schema, value)),
        "allOf" => list(rule).iter().all(|schema| accepts(root, schema, value)),
        "type" => list(rule).contains(&json!(type_of(value))),
        "enum" => list(rule).contains(value),
        "pattern" => value
            .as_str()
            .is_none_or(|text| regex::Regex::new(rule.as_str().unwrap()).unwrap().is_match(text)),
        "items" => value.as_array().into_iter().flatten().all(|item| accepts(root, rule, item)),
        "required" => {
            !value.is_object()
                || list(rule).iter().all(|key| value.get(key.as_str().unwrap()).is_some())
        }
        "properties" => fields()
            .all(|(key, field)| rule.get(key).is_none_or(|schema| accepts(root, schema, field))),
        "patternProperties" => rule.as_object().unwrap().values().all(|schema| schema == true),
        "additionalProperties" => fields().all(|(key, field)| {
            let mut patterns = schema["patternProperties"].as_object().into_iter().flatten();
            schema["properties"].get(key).is_some()
                || patterns.any(|(pattern, _)| regex::Regex::new(pattern).unwrap().is_match(key))
                || accepts(root, rule, field)
        }),
        other => panic!("unknown keyword {other}"),
    })
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

fn is_accepted(schema: &Value, yaml: &str) -> bool {
    let mut value: serde_yaml::Value = serde_yaml::from_str(yaml).unwrap();
    value.apply_merge().unwrap();
    accepts(schema, schema, &serde_json::to_value(value).unwrap())
}

#[test]
fn the_schema_accepts_every_shipped_configuration() {
    let schema = schema();
    let files = shipped_files().into_iter().map(|path| fs::read_to_string(path).unwrap());
    let forms =
        "builders: {b: {clean: Always, batch: no, checkout: false, steps: {build: {}, name: 1}}}";
    let matrix = "builders: {b: {matrix: {k: [a]}, clean: '${{ matrix.k }}', steps: ['${{ matrix.k }}', {'${{ matrix.k }}': x}]}}";
    for text in files.chain(documented()).chain([forms, matrix].map(str::to_owned)) {
        assert!(is_accepted(&schema, &text), "{text}");
    }
}

#[test]
fn the_schema_refuses_what_has_the_wrong_shape() {
    let schema = schema();
    for yaml in [
        "bulders: {}",
        "builders: {b: {clean: often}}",
        "builders: {b: {steps: [biuld]}}",
        "templates: {t: {stages: [{steps: [{run: x, nmae: y}]}]}}",
        "builders: {b: {matrix: [a]}}",
        "rules: [{pattern: x, kind: bad}]",
        "workers: {w: {slots: 1}}",
        "server: {url: null}",
    ] {
        assert!(!is_accepted(&schema, yaml), "{yaml}");
    }
}

#[test]
fn the_reference_describes_every_key() {
    let schema = schema();
    let records = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    for key in records.flat_map(|record| record["properties"].as_object().unwrap().keys()) {
        assert!(
            REFERENCE.contains(&format!("`{key}`")) || REFERENCE.contains(&format!("`{key}:")),
            "{key}"
        );
    }
}

#[test]
fn a_key_and_its_value_in_a_sentence_are_ones_that_the_schema_has() {
    let schema = schema();
    let records = Vec::from_iter(schema["definitions"].as_object().unwrap().values());
    let pair = regex::Regex::new(r"^(?:server\.)?([a-z_]+): (.+)").unwrap();
    // The reference also shows wrong quoting, and the keys of a matrix.
    for page in pages().iter().filter(|page| page.name != "docs/configuration.md") {
        for found in page.spans().iter().filter_map(|span| pair.captures(span)) {
            let mut rules = records.iter().filter_map(|record| record["properties"].get(&found[1]));
            let value = serde_yaml::from_str(&found[2]).unwrap_or(Value::Null);
            let is_known = rules.any(|rule| accepts(&schema, rule, &value));
            assert!(is_known, "{}: {}", page.name, &found[0]);
        }
    }
}

#[test]
fn the_references_tables_have_only_keys_that_exist() {
    let schema = schema();
    let records = schema["definitions"].as_object().unwrap().values().chain([&schema]);
    let known = Vec::from_iter(records.flat_map(|it| it["properties"].as_object().unwrap().keys()));
    let is_of_keys = |table: &&str| table.starts_with("| Key |") || table.starts_with("| Option |");
    // To the schema `needs` is any map, because it takes labels.
    let tables = REFERENCE.split("\n\n").filter(|table| !table.contains("| A worker must have |"));
    let rows = Vec::from_iter(tables.filter(is_of_keys).flat_map(str::lines));
    for row in &rows {
        for key in row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2) {
            assert!(known.iter().any(|known| *known == key), "{key}");
        }
    }
    assert!(rows.len() > 100);
}
