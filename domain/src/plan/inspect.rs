//! Accessors for the literal parts of a planned command.

use std::collections::BTreeMap;

use protocol::{Part, Text};

pub type Env = BTreeMap<String, Text>;

pub fn literal(text: &Text) -> Option<&str> {
    match text.0.as_slice() {
        [Part::Literal(literal)] => Some(literal),
        _ => None,
    }
}

pub fn literals(text: &Text) -> impl Iterator<Item = &str> {
    text.0.iter().filter_map(|part| match part {
        Part::Literal(literal) => Some(literal.as_str()),
        Part::Path(_) | Part::Env(_) => None,
    })
}
