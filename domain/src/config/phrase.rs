//! Text with `${{ name }}` in it.

use serde_json::Value as Json;

use super::mistake::Mistake;
use super::node::{Node, Span};
use super::read::{Read, Reader};
use super::schema::Schema;
use super::values;

#[derive(Clone)]
pub struct Phrase {
    pub at: Span,
    pub pieces: Vec<Piece>,
}

#[derive(Clone)]
pub enum Piece {
    Literal(String),
    Name(Span, Name),
}

#[derive(Clone)]
pub enum Name {
    Workspace,
    Source,
    /// Of the stage that is named, or else the current one.
    Build(Option<String>),
    Install(Option<String>),
    Jobs,
    Commit,
    Var(String),
    Env(String),
}

impl Name {
    fn parse(name: &str) -> Option<Self> {
        let owned = str::to_owned;
        Some(match name.split_once('.').unwrap_or((name, "")) {
            ("workspace", "") => Self::Workspace,
            ("source", "") => Self::Source,
            ("build", "") => Self::Build(None),
            ("install", "") => Self::Install(None),
            ("jobs", "") | ("vars", "jobs") => Self::Jobs,
            ("commit", "") => Self::Commit,
            ("vars", var) if !var.is_empty() => Self::Var(owned(var)),
            ("env", variable) => Self::Env(values::variable(variable).ok()?.0),
            ("stages", rest) => match rest.rsplit_once('.')? {
                (stage, "build") => Self::Build(Some(owned(stage))),
                (stage, "install") => Self::Install(Some(owned(stage))),
                _ => return None,
            },
            _ => return None,
        })
    }

    /// The valid names, with what the user wrote in the parts that are theirs to choose.
    fn valid_like(name: &str) -> Vec<String> {
        let theirs =
            name.split('.').nth(1).filter(|part| values::variable(&part.replace('-', "_")).is_ok());
        let theirs = theirs.unwrap_or("NAME");
        let forms = [
            "workspace",
            "source",
            "build",
            "install",
            "jobs",
            "commit",
            "vars.NAME",
            "env.NAME",
            "matrix.NAME",
            "stages.NAME.build",
            "stages.NAME.install",
        ];
        let like = forms.iter().map(|form| form.replace("NAME", theirs));
        like.filter(|form| form != name).collect()
    }
}

impl Read for Phrase {
    fn read(node: &Node, reader: &mut Reader) -> Option<Self> {
        let mut rest = values::text(node, reader)?;
        let mut pieces = Vec::new();
        let mut from = node.at;
        while let Some(start) = rest.find("${{") {
            let Some(length) = rest[start..].find("}}").map(|end| end + 2) else {
                let at = locate("${{", from, reader);
                return reader.refuse(Mistake::new(at, "this `${{` has no `}}`"));
            };
            let written = &rest[start..start + length];
            let at = locate(written, from, reader);
            from = Span { start: at.end, ..at };
            pieces.extend(literal(&rest[..start]));
            let text = written[3..length - 2].trim();
            let name = Name::parse(text).or_else(|| {
                let valid = Name::valid_like(text);
                reader.unknown(at, "name", text, valid.iter().map(String::as_str))
            });
            pieces.extend(name.map(|name| Piece::Name(at, name)));
            rest = &rest[start + length..];
        }
        pieces.extend(literal(rest));
        Some(Self { at: node.at, pieces })
    }

    fn schema(_: &mut Schema) -> Json {
        Schema::scalar()
    }
}

fn literal(text: &str) -> Option<Piece> {
    (!text.is_empty()).then(|| Piece::Literal(text.to_owned()))
}

/// A script of several lines has only its key's place, so look for the substitution itself.
pub fn locate(written: &str, from: Span, reader: &Reader) -> Span {
    const FURTHEST: usize = 16_000;
    let text = &reader.files[from.file].text;
    match text[from.start..text.floor_char_boundary(from.start + FURTHEST)].find(written) {
        Some(offset) => {
            let start = from.start + offset;
            Span { start, end: start + written.len(), ..from }
        }
        None => from,
    }
}
