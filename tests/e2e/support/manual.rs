//! The README and the pages of docs/, for the tests that keep them true.

use std::fs;
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag};

pub struct Page {
    /// Its path in the checkout.
    pub name: String,
    text: String,
}

pub fn pages() -> Vec<Page> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs")).unwrap();
    let docs = docs.map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    let names = docs.filter(|name| name.ends_with(".md")).chain(["README.md".to_owned()]);
    names.map(|name| Page { text: fs::read_to_string(root.join(&name)).unwrap(), name }).collect()
}

impl Page {
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> {
        Parser::new_ext(&self.text, Options::ENABLE_TABLES)
    }

    /// What stands between single backticks.
    pub fn spans(&self) -> Vec<String> {
        let span =
            |event| if let Event::Code(text) = event { Some(text.to_string()) } else { None };
        self.events().filter_map(span).collect()
    }

    /// The fenced blocks in any of these languages.
    pub fn blocks(&self, languages: &[&str]) -> Vec<String> {
        let (mut events, mut blocks) = (self.events(), Vec::new());
        while let Some(event) = events.next() {
            if let Event::Start(Tag::CodeBlock(CodeBlockKind::Fenced(language))) = event
                && languages.contains(&&*language)
            {
                blocks.push(String::from_iter(events.by_ref().map_while(|event| match event {
                    Event::Text(text) => Some(text.into_string()),
                    _ => None,
                })));
            }
        }
        blocks
    }
}
