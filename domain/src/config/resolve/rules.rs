//! Compiles a project's own diagnosis rules.

use std::collections::HashMap;

use diagnose::{Kind, Rule, RuleError};

use crate::config::mistake::Mistake;
use crate::config::read::Reader;
use crate::config::{keys, limits};

/// Compiles each rule once, however many builders have it.
#[derive(Default)]
pub struct Rules {
    compiled: HashMap<(String, Kind, Option<String>), Result<Rule, RuleError>>,
    of_all: Vec<Rule>,
}

impl Rules {
    pub fn new(of_all: &[keys::Rule], reader: &mut Reader) -> Self {
        let mut rules = Self::default();
        rules.of_all = rules.with(of_all, reader);
        rules
    }

    /// A builder's `own` rules, and then those of the top level.
    pub fn with(&mut self, own: &[keys::Rule], reader: &mut Reader) -> Vec<Rule> {
        let room = limits::RULES - self.of_all.len();
        if let Some(excess) = own.get(room) {
            let message = format!("a builder has at most {} rules in all", limits::RULES);
            reader.report(Mistake::new(excess.pattern.at, message));
        }
        let own = own.iter().take(room).filter_map(|keys| self.compile(keys, reader));
        [Vec::from_iter(own), self.of_all.clone()].concat()
    }

    fn compile(&mut self, keys: &keys::Rule, reader: &mut Reader) -> Option<Rule> {
        let keys::Rule { pattern, kind, message } = keys;
        let text = message.as_ref().map(|message| message.as_str());
        let identity = (pattern.value.clone(), *kind, text.map(str::to_owned));
        if self.compiled.len() >= limits::ALL_RULES && !self.compiled.contains_key(&identity) {
            let message = format!("a configuration has at most {} rules", limits::ALL_RULES);
            return reader.refuse(Mistake::new(pattern.at, message));
        }
        let rule = self.compiled.entry(identity).or_insert_with(|| Rule::new(pattern, *kind, text));
        let mistake = match (rule, message) {
            (Ok(rule), _) => return Some(rule.clone()),
            (Err(error @ RuleError::UnknownGroup(_)), Some(message)) => {
                Mistake::new(message.at, error.to_string())
                    .help("a group is written `$1` or `${name}`, and a dollar sign `$$`")
            }
            (Err(error), _) => Mistake::new(pattern.at, error.to_string()),
        };
        reader.refuse(mistake)
    }
}
