//! Finds the tests that the added lines of a change define. This blocks.

use std::collections::HashSet;
use std::path::Path;

use anyhow::Result;
use domain::change::TestDefinitions;
use git2::{DiffOptions, Patch, Tree};
use protocol::CommitHash;

use super::History;

/// A change with more files than this counts as adding every test.
const MAX_SEARCHED_FILES: usize = 5_000;
/// A larger file is data, and defines no test.
const MAX_FILE_BYTES: usize = 4 << 20;

impl History {
    /// Returns the names of the tests in `definitions` that a line added to one of `files` defines.
    pub fn find_added_tests(
        &self,
        (before, after): (&CommitHash, &CommitHash),
        files: &[String],
        definitions: &TestDefinitions,
    ) -> Result<HashSet<String>> {
        // The mirror drops a commit some weeks after a force push.
        if files.len() > MAX_SEARCHED_FILES || !self.has(before) || !self.has(after) {
            return Ok(definitions.list_names().map(str::to_owned).collect());
        }
        let (old_tree, new_tree) = (self.commit(before)?.tree()?, self.commit(after)?.tree()?);
        let mut names = HashSet::new();
        for file in files {
            let new_text = self.read_file(&new_tree, file)?;
            if !definitions.may_occur_in(&String::from_utf8_lossy(&new_text)) {
                continue;
            }
            let (old_text, mut options) = (self.read_file(&old_tree, file)?, DiffOptions::new());
            let mut patch = Patch::from_buffers(
                &old_text,
                None,
                &new_text,
                None,
                Some(options.context_lines(0)),
            )?;
            patch.print(&mut |_, _, line| {
                if line.origin() == '+' {
                    let text = String::from_utf8_lossy(line.content());
                    names.extend(definitions.find_in_line(&text).into_iter().map(str::to_owned));
                }
                true
            })?;
        }
        Ok(names)
    }

    /// Returns no bytes if `path` is not a file of `tree`, or is larger than `MAX_FILE_BYTES`.
    fn read_file(&self, tree: &Tree<'_>, path: &str) -> Result<Vec<u8>> {
        let entry = match tree.get_path(Path::new(path)) {
            Ok(entry) if entry.kind() == Some(git2::ObjectType::Blob) => entry,
            Err(error) if error.code() != git2::ErrorCode::NotFound => return Err(error.into()),
            Ok(_) | Err(_) => return Ok(Vec::new()),
        };
        if self.0.odb()?.read_header(entry.id())?.0 > MAX_FILE_BYTES {
            return Ok(Vec::new());
        }
        Ok(self.0.find_blob(entry.id())?.content().to_vec())
    }
}
