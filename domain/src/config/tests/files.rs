//! Configurations of several files.

use super::*;
use crate::config::{Credential, Secret};

fn builder(name: &str) -> String {
    format!("builders: {{{name}: {{steps: build}}}}\n")
}

#[test]
fn included_files_add_to_each_section_and_are_read_once() {
    let root = format!("include: [b/*.yaml, none/*.yaml, '*.yaml']\n{}", builder("root"));
    let one = format!("include: ../shared.yaml\n{}", builder("one"));
    let files = [
        ("a.yaml", &*root),
        ("b/1.yaml", &one),
        ("b/2.yaml", &builder("two")),
        ("b/3.yaml", "# empty"),
        ("shared.yaml", REPOSITORY),
    ];
    let config = load_all(&files).unwrap().config;
    assert_eq!(
        Vec::from_iter(config.builders.keys().map(|name| name.as_str())),
        ["root", "one", "two"]
    );
    assert_eq!(config.repositories.len(), 1);
}

#[test]
fn paths_are_relative_to_the_file_that_names_them() {
    let repositories = "
repositories:
  local: {url: ../repo, forge: {kind: github, repo: o/n, token: {file: token}}}
  ssh: {url: 'git@example.org:o/n.git'}";
    let config = load_all(&[("a.yaml", "include: sub/b.yaml"), ("sub/b.yaml", repositories)])
        .unwrap()
        .config;
    assert_eq!(config.repositories["local"].url, "/etc/repo");
    assert_eq!(
        config.repositories["local"].forge.as_ref().unwrap().credential,
        Credential::Token(Secret::File("/etc/sub/token".into()))
    );
    assert_eq!(config.repositories["ssh"].url, "git@example.org:o/n.git");
}

#[test]
fn a_name_in_two_files_is_a_duplicate_that_shows_both() {
    let root = format!("include: b.yaml\n{REPOSITORY}{}", builder("x"));
    let report = load_all(&[("a.yaml", &root), ("b.yaml", &builder("x"))]).unwrap_err().to_string();
    assert_one_mistake(&report, &["duplicate key `x`", "b.yaml:1:", "a.yaml:3:"]);
}

#[test]
fn an_include_cycle_is_refused() {
    let report = load_all(&[("a.yaml", "include: b/b.yaml"), ("b/b.yaml", "\ninclude: ../a.yaml")])
        .unwrap_err();
    assert_one_mistake(&report.to_string(), &["cycle: a.yaml → b/b.yaml → a.yaml", "b/b.yaml:2:"]);
}

#[test]
fn a_file_that_cannot_be_read_makes_no_name_dangle() {
    let root = "include: t.yaml\nbuilders: {b: {extends: t}}";
    assert_one_mistake(
        &load_all(&[("a.yaml", root)]).unwrap_err().to_string(),
        &["cannot read t.yaml", "a.yaml:1:"],
    );
    let broken = load_all(&[("a.yaml", root), ("t.yaml", "templates: {t: [}")]).unwrap_err();
    assert_one_mistake(&broken.to_string(), &["t.yaml:1:"]);
}

#[test]
fn an_empty_configuration_is_refused() {
    for text in ["", "\n# nothing\n"] {
        assert_eq!(
            from_text(text).unwrap_err().to_string(),
            "error: builders.yaml is empty: it needs `builders`"
        );
    }
}
