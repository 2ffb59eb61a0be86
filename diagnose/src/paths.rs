//! Paths on a worker, as a reader who has only the checkout would write them.

use std::borrow::Cow;
use std::sync::OnceLock;

use regex::{Captures, Regex};

use crate::Setting;
use crate::text::{base_name, pattern};

#[derive(Default)]
pub(crate) struct Paths {
    workspace: Option<String>,
    /// These three are relative to the workspace.
    checkout: Option<Vec<String>>,
    dir: Vec<String>,
    cmake_source: Vec<String>,
    /// Finds the paths that start at the workspace or climb out of `dir`.
    finder: OnceLock<Option<Regex>>,
}

impl Paths {
    pub fn new(setting: &Setting) -> Self {
        let parts = |from: &[String], path: &Option<String>| join(from, path.as_deref()?);
        let checkout = parts(&[], &setting.checkout);
        let in_checkout = checkout.clone().unwrap_or_default();
        Self {
            workspace: setting.workspace.clone(),
            dir: parts(&[], &setting.dir).unwrap_or_default(),
            cmake_source: parts(&in_checkout, &setting.cmake_source).unwrap_or(in_checkout),
            checkout,
            finder: OnceLock::new(),
        }
    }

    /// A file that a tool names, and whether the result is relative to the checkout.
    pub fn file(&self, file: &str) -> (String, bool) {
        let by_cmake = base_name(file) == "CMakeLists.txt"
            || (file.ends_with(".cmake") && !file.ends_with("cmake_install.cmake"));
        let parts = match self.finder().and_then(|finder| finder.captures(file)?.name("workspace"))
        {
            Some(workspace) => {
                file[workspace.end()..].strip_prefix(['/', '\\']).and_then(|rest| join(&[], rest))
            }
            None if self.finder().is_none()
                || pattern!(r"^(?:[/\\<]|[A-Za-z]:)").is_match(file) =>
            {
                None
            }
            None => join(if by_cmake { &self.cmake_source } else { &self.dir }, file),
        };
        parts.map_or_else(|| (file.to_owned(), false), |parts| self.show(&parts))
    }

    /// With paths relative to the checkout, or else to the workspace.
    pub fn shown<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.rewrite(text, |parts| self.show(parts).0)
    }

    /// As if the workspace were the root folder.
    pub fn rooted<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.rewrite(text, |parts| format!("/{}", parts.join("/")))
    }

    /// With paths that work from the folder that the command ran in.
    pub fn runnable<'a>(&self, command: &'a str) -> Cow<'a, str> {
        self.rewrite(command, |parts| {
            let shared = self.dir.iter().zip(parts).take_while(|(a, b)| a == b).count();
            let up = std::iter::repeat_n("..", self.dir.len() - shared);
            let path: Vec<&str> = up.chain(parts[shared..].iter().map(String::as_str)).collect();
            match path[..] {
                [] => ".".to_owned(),
                // The shell would look for a bare name in PATH.
                [name] if name != ".." => format!("./{name}"),
                _ => path.join("/"),
            }
        })
    }

    fn show(&self, parts: &[String]) -> (String, bool) {
        let inside =
            self.checkout.as_ref().and_then(|checkout| parts.strip_prefix(checkout.as_slice()));
        let path = inside.unwrap_or(parts);
        (if path.is_empty() { ".".to_owned() } else { path.join("/") }, inside.is_some())
    }

    fn rewrite<'a>(&self, text: &'a str, write: impl Fn(&[String]) -> String) -> Cow<'a, str> {
        let Some(finder) = self.finder() else { return Cow::Borrowed(text) };
        finder.replace_all(text, |found: &Captures| {
            let rest = &found["rest"];
            let parts = match found.name("workspace") {
                // A sibling of the workspace whose name starts alike.
                Some(_) if !rest.is_empty() && !rest.starts_with(['/', '\\']) => None,
                Some(_) => join(&[], rest),
                None => join(&self.dir, &format!("../{rest}")),
            };
            parts.map_or_else(
                || found[0].to_owned(),
                |parts| format!("{}{}", &found["before"], write(&parts)),
            )
        })
    }

    fn finder(&self) -> Option<&Regex> {
        let finder = self.finder.get_or_init(|| {
            let workspace = self.workspace.as_deref()?.trim_end_matches(['/', '\\']);
            let case = if workspace.starts_with('/') { "" } else { "i" };
            let parts: Vec<String> = workspace.split(['/', '\\']).map(regex::escape).collect();
            let workspace = parts.join(r"[/\\]+");
            Regex::new(&format!(
                r#"(?<before>^|[\s'"`‘(\[<=:,;@]|-[A-Za-z]+)(?:(?<workspace>(?{case}:{workspace}))|\.\.[/\\])(?<rest>[^\s'"`’()\[\]<>=:,;|&]*)"#
            ))
            .ok()
        });
        finder.as_ref()
    }
}

/// `path` as seen from `from`, unless it leaves the workspace.
fn join(from: &[String], path: &str) -> Option<Vec<String>> {
    let mut parts = from.to_vec();
    for part in path.split(['/', '\\']) {
        match part {
            "" | "." => {}
            ".." => drop(parts.pop()?),
            _ => parts.push(part.to_owned()),
        }
    }
    Some(parts)
}
