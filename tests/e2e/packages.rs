//! What can be told of the published packages without building them. `scripts/check-install` does that.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

fn files(folder: &Path, pattern: &str) -> impl Iterator<Item = PathBuf> {
    let folder = glob::Pattern::escape(folder.to_str().unwrap());
    glob::glob(&format!("{folder}/{pattern}")).unwrap().map(Result::unwrap)
}

#[test]
fn every_package_holds_its_licence_and_the_files_that_it_embeds() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).canonicalize().unwrap();
    let include =
        Regex::new(r#"include(?:_str|_bytes)?!\(\s*(?:concat!\(\s*)?(env!|"[^"]*)"#).unwrap();
    let mut embedded = 0;
    for manifest in files(&root, "*/Cargo.toml").chain([root.join("Cargo.toml")]) {
        let (folder, text) = (manifest.parent().unwrap(), fs::read_to_string(&manifest).unwrap());
        if text.contains("publish = false") {
            continue;
        }
        assert!(folder.join("LICENSE").is_file(), "{}", folder.display());
        assert!(text.contains("readme.workspace = true"), "{}", manifest.display());
        // The root package takes only this folder, so that it leaves out the others.
        let packaged = if folder == root { root.join("src") } else { folder.to_owned() };
        for source in files(folder, "src/**/*.rs") {
            for found in include.captures_iter(&fs::read_to_string(&source).unwrap()) {
                let path = source.with_file_name(found[1].trim_start_matches('"')).canonicalize();
                let is_inside = path.is_ok_and(|path| path.starts_with(&packaged));
                assert!(is_inside, "{}: {}", source.display(), &found[0]);
                embedded += 1;
            }
        }
    }
    assert!(embedded >= 10, "only {embedded} were found");
}
