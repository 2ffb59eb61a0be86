//! Reads the patterns for paths, branches, artifacts and result files, and refuses those that cannot match.

use serde_json::Value as Json;

use super::Globs;
use super::mistake::Mistake;
use super::node::{Node, Span};
use super::phrase::{Phrase, Piece};
use super::read::{At, Read, Reader};
use super::schema::Schema;
use super::values::{parsed, scalars};

pub struct ArtifactGlob(pub String);

scalars! {
    ArtifactGlob, "a pattern under the workspace", artifact_glob;
}

/// A folder that matches is taken whole, so `./bin/` is `bin`.
fn artifact_glob(text: &str) -> Result<ArtifactGlob, String> {
    let text = text.trim();
    let names = Vec::from_iter(text.split('/').filter(|name| !matches!(*name, "" | ".")));
    let help = if text.starts_with(['/', '\\', '~']) || text.get(1..2) == Some(":") {
        "it starts at the workspace, as `build/bin` does"
    } else if text.split(['/', '\\', '{', ',', '}']).any(|name| name == "..") {
        "it cannot climb with `..`"
    } else if text.contains('\\') {
        "folders are separated by `/`, on Windows too"
    } else if text.starts_with('!') {
        "a pattern cannot be negated"
    } else if names.is_empty() {
        "name what to keep, such as `install`"
    } else {
        let glob = names.join("/");
        return glob_syntax(&glob).map(|()| ArtifactGlob(glob));
    };
    Err(help.to_owned())
}

pub struct ResultGlob(pub Phrase);

impl Read for ResultGlob {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let phrase: Phrase = reader.read(node)?;
        let pieces = phrase.pieces.iter().map(|piece| match piece {
            Piece::Literal(text) => text.as_str(),
            Piece::Name(..) => "name",
        });
        let written = node.text()?;
        let checked = match written.trim() {
            "" => Err("name the files, as in `reports/*.xml`".to_owned()),
            _ => glob_syntax(&String::from_iter(pieces)),
        };
        checked.map_err(|why| reader.report(cannot_match(node.at, written, why))).ok()?;
        Some(Self(phrase))
    }

    fn schema(_: &mut Schema) -> Json {
        Schema::scalar()
    }
}

impl Read for Globs {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let patterns: Vec<At<String>> = reader.read(node)?;
        let before = reader.reported();
        for pattern in &patterns {
            if let Err(why) = check_glob(pattern) {
                reader.report(cannot_match(pattern.at, pattern, why));
            }
        }
        if reader.reported() > before {
            return None;
        }
        let globs = Self::new(patterns.into_iter().map(|pattern| pattern.value));
        globs.map_err(|error| reader.report(Mistake::new(node.at, error.to_string()))).ok()
    }

    fn schema(schema: &mut Schema) -> Json {
        Vec::<String>::schema(schema)
    }

    fn absent() -> Option<Self> {
        Some(Self::default())
    }
}

fn check_glob(pattern: &str) -> Result<(), String> {
    if pattern.starts_with('!') {
        Err("a pattern cannot be negated; to leave paths out, use `ignore_paths`".to_owned())
    } else if pattern.ends_with('/') {
        Err(format!("for all that is in a folder, write `{pattern}**`"))
    } else if let Some(rest) = pattern.strip_prefix("./").or(pattern.strip_prefix('/')) {
        Err(format!("write `{rest}`"))
    } else if let Some(name) =
        pattern.strip_prefix("refs/heads/").or(pattern.strip_prefix("refs/tags/"))
    {
        Err(format!("write `{name}`"))
    } else {
        glob_syntax(pattern)
    }
}

fn glob_syntax(pattern: &str) -> Result<(), String> {
    globset::Glob::new(pattern).map(drop).map_err(|error| error.kind().to_string())
}

fn cannot_match(at: Span, pattern: &str, why: String) -> Mistake {
    Mistake::new(at, format!("`{pattern}` is not a pattern that can match")).help(why)
}
