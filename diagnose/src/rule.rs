//! A project's own rules.

use regex::{Regex, RegexBuilder, bytes};
use regex_syntax::hir::literal::{ExtractKind, Extractor};

use crate::Kind;
use crate::cause::Cause;
use crate::cursor::At;
use crate::line::Line;

const MAX_PATTERN_BYTES: usize = 1000;
const MAX_COMPILED_BYTES: usize = 2 << 20;

/// Says that a line of output is a cause of failure.
#[derive(Clone, Debug)]
pub struct Rule {
    pattern: Regex,
    /// Matches somewhere in the raw bytes of every line that `pattern` matches.
    prefilter: bytes::Regex,
    kind: Kind,
    message: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum RuleError {
    #[error("the pattern is longer than {MAX_PATTERN_BYTES} bytes")]
    TooLong,
    #[error("the pattern is too complex; use fewer or smaller repetitions")]
    TooComplex,
    #[error("the pattern is not a valid regular expression: {0}")]
    Invalid(String),
    #[error("the pattern matches an empty line")]
    MatchesEmpty,
    #[error("the message uses the group `{0}`, which the pattern does not have")]
    UnknownGroup(String),
}

impl Rule {
    /// `pattern` is searched for in each line. Groups named `file` and `line` give the place.
    /// `message` may use groups, as `$1` or `${name}`, and defaults to the line.
    pub fn new(pattern: &str, kind: Kind, message: Option<&str>) -> Result<Self, RuleError> {
        if pattern.len() > MAX_PATTERN_BYTES {
            return Err(RuleError::TooLong);
        }
        let syntax = regex_syntax::parse(pattern).map_err(|error| match error {
            regex_syntax::Error::Parse(error) => RuleError::Invalid(error.kind().to_string()),
            regex_syntax::Error::Translate(error) => RuleError::Invalid(error.kind().to_string()),
            error => RuleError::Invalid(error.to_string()),
        })?;
        let pattern = RegexBuilder::new(pattern)
            .size_limit(MAX_COMPILED_BYTES)
            .build()
            .map_err(|_| RuleError::TooComplex)?;
        if pattern.is_match("") {
            return Err(RuleError::MatchesEmpty);
        }
        if let Some(group) = message.and_then(|message| unknown_group(message, &pattern)) {
            return Err(RuleError::UnknownGroup(group.to_owned()));
        }
        let prefilter =
            bytes::Regex::new(&prefilter(&syntax)).map_err(|_| RuleError::TooComplex)?;
        Ok(Self { pattern, prefilter, kind, message: message.map(str::to_owned) })
    }

    pub(crate) fn may_match(&self, bytes: &[u8]) -> Option<usize> {
        self.prefilter.find(bytes).map(|found| found.start())
    }

    pub(crate) fn matches(&self, line: &Line) -> bool {
        self.pattern.is_match(line.trimmed())
    }

    pub(crate) fn read(&self, at: At) -> Option<Cause> {
        let found = self.pattern.captures(at.text())?;
        let mut message = String::new();
        match &self.message {
            Some(template) => found.expand(template, &mut message),
            None => message.push_str(at.text()),
        }
        let cause = at.cause(self.kind, &message).placed(&found).followed_by(at.details(6));
        Some(Cause { by_rule: true, ..cause })
    }
}

fn unknown_group<'a>(message: &'a str, pattern: &Regex) -> Option<&'a str> {
    let references = crate::text::pattern!(r"\$\$|\$(\w+)|\$\{([^}]*)\}").captures_iter(message);
    references.filter_map(|found| Some(found.get(1).or(found.get(2))?.as_str())).find(|group| {
        match group.parse() {
            Ok(index) => pattern.captures_len() <= index,
            Err(_) => !pattern.capture_names().any(|name| name == Some(group)),
        }
    })
}

/// The literals with which every match starts or ends, and ESC, since colour can split them.
fn prefilter(syntax: &regex_syntax::hir::Hir) -> String {
    let literals = [ExtractKind::Prefix, ExtractKind::Suffix]
        .map(|kind| Extractor::new().kind(kind).extract(syntax))
        .into_iter()
        .filter(|literals| literals.min_literal_len().is_some_and(|length| length > 0))
        .max_by_key(|literals| literals.min_literal_len());
    let Some(literals) = literals.as_ref().and_then(|literals| literals.literals()) else {
        return r"(?-u)[^\r\n]".to_owned();
    };
    literals.iter().fold(r"(?-u)\x1b".to_owned(), |pattern, literal| {
        literal
            .as_bytes()
            .iter()
            .fold(pattern + "|", |pattern, byte| format!(r"{pattern}\x{byte:02x}"))
    })
}
