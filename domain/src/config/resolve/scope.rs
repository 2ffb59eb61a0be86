//! What `${{ name }}` means in one stage of one builder.

use std::collections::BTreeMap;

use protocol::{Shell, WorkspacePath};

use crate::config::mistake::Mistake;
use crate::config::node::{Node, Span};
use crate::config::phrase::{Name, Phrase, Piece};
use crate::config::read::Reader;
use crate::config::recipe::{Argument, Part};
use crate::name::BuilderName;

pub const BUILD: &str = "build";
pub const INSTALL: &str = "install";

/// For paths made of our own words and checked names.
pub fn folder(path: &str) -> WorkspacePath {
    path.parse().unwrap_or_default()
}

/// `kind` is [`BUILD`] or [`INSTALL`].
pub fn stage_folder(kind: &str, stage: Option<&str>) -> WorkspacePath {
    folder(&format!("{kind}/{}", stage.unwrap_or_default()))
}

#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub tree: &'a Node,
    pub builder: &'a BuilderName,
    pub source: Option<&'a WorkspacePath>,
    pub vars: &'a BTreeMap<String, String>,
    pub stages: &'a [&'a str],
    pub stage: Option<&'a str>,
    /// The builder's.
    pub shell: Shell,
}

impl Scope<'_> {
    pub fn argument(&self, phrase: &Phrase, reader: &mut Reader) -> Argument {
        let parts = phrase.pieces.iter().filter_map(|piece| match piece {
            Piece::Literal(text) => Some(Part::Known(protocol::Part::Literal(text.clone()))),
            Piece::Name(at, name) => self.part(*at, name, reader),
        });
        Argument(parts.collect())
    }

    pub fn arguments(&self, phrases: &[Phrase], reader: &mut Reader) -> Vec<Argument> {
        phrases.iter().map(|phrase| self.argument(phrase, reader)).collect()
    }

    /// A variable may hold a stranger's text, which must not become part of a script.
    pub fn shell_string(&self, phrase: &Phrase, reader: &mut Reader) -> Argument {
        for piece in &phrase.pieces {
            if let Piece::Name(at, Name::Env(name)) = piece {
                let message = format!("`env.{name}` cannot be substituted into a shell string");
                let help = format!(
                    "let the shell read it, as \"${name}\" or %{name}%, or make the command a list"
                );
                reader.report(Mistake::new(*at, message).help(help));
            }
        }
        self.argument(phrase, reader)
    }

    /// A place in the workspace: relative to `base`, unless it starts with a folder's name.
    pub fn path(
        &self,
        phrase: &Phrase,
        base: &WorkspacePath,
        reader: &mut Reader,
    ) -> WorkspacePath {
        use protocol::Part::{Literal, Path};
        let path = match self.argument(phrase, reader).0.as_slice() {
            [] => Ok(base.clone()),
            [Part::Known(Literal(relative))] => base.join(relative),
            [Part::Known(Path(start))] => Ok(start.clone()),
            [Part::Known(Path(start)), Part::Known(Literal(rest))]
                if rest.starts_with(['/', '\\']) =>
            {
                start.join(&rest[1..])
            }
            _ => {
                let help = "it may start with a folder, as in `${{ build }}/test`, and substitute nothing else";
                let mistake = Mistake::new(phrase.at, "this path must be the same in every build");
                reader.report(mistake.help(help));
                Ok(base.clone())
            }
        };
        path.unwrap_or_else(|error| {
            reader.report(Mistake::new(phrase.at, error.to_string()));
            base.clone()
        })
    }

    fn part(&self, at: Span, name: &Name, reader: &mut Reader) -> Option<Part> {
        let path = match name {
            Name::Jobs => return Some(Part::Jobs),
            Name::Commit => return Some(Part::Commit),
            Name::Env(name) => return Some(Part::Known(protocol::Part::Env(name.clone()))),
            Name::Var(name) => return self.var(at, name, reader),
            Name::Workspace => WorkspacePath::default(),
            Name::Source => self.source.cloned().or_else(|| {
                let help = format!("builder `{}` has no checkout", self.builder);
                reader.refuse(Mistake::new(at, "there is no `source` here").help(help))
            })?,
            Name::Build(stage) => self.stage_folder(at, BUILD, stage.as_deref(), reader)?,
            Name::Install(stage) => self.stage_folder(at, INSTALL, stage.as_deref(), reader)?,
        };
        Some(Part::Known(protocol::Part::Path(path)))
    }

    fn stage_folder(
        &self,
        at: Span,
        kind: &str,
        stage: Option<&str>,
        reader: &mut Reader,
    ) -> Option<WorkspacePath> {
        match stage {
            Some(stage) if !self.stages.contains(&stage) => {
                reader.unknown(at, "stage", stage, self.stages.iter().copied())
            }
            _ => Some(stage_folder(kind, stage.or(self.stage))),
        }
    }

    fn var(&self, at: Span, name: &str, reader: &mut Reader) -> Option<Part> {
        if self.vars.contains_key(name) {
            return Some(Part::Var(name.to_owned()));
        }
        let mut workers = self.tree.get("workers").into_iter().flat_map(Node::entries);
        if self.vars.is_empty()
            || workers.any(|(_, worker)| {
                worker.node.get("vars").is_some_and(|vars| vars.get(name).is_some())
            })
        {
            let help = format!(
                "give builder `{}` a value under `vars`, which a worker's may then override",
                self.builder
            );
            return reader.refuse(Mistake::new(at, format!("unknown var `{name}`")).help(help));
        }
        reader.unknown(at, "var", name, self.vars.keys().map(String::as_str))
    }
}
