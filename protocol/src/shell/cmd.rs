//! Shell strings for `cmd`. Each becomes a batch file, because a command line can hold neither lines nor comments.

/// UTF-8 is both how the file is read and how `set` prints. `ver` forgets a failure of `chcp`.
const OPENING: [&str; 3] =
    ["@echo off", r#""%SystemRoot%\System32\chcp.com" 65001 >nul 2>&1"#, "ver >nul"];
/// Stands in for `sh -e`. A crash has a negative status, which `if errorlevel 1` would miss.
const STOP_IF_FAILED: &str = "@if %errorlevel% neq 0 exit /b %errorlevel%";

/// Appends a reference to the environment variable that holds a path, and returns that variable's name. A variable's
/// value is not expanded again, so a `%` in the path is safe. `index` must be unique within the script.
pub fn append_path_reference(script: &mut String, index: usize) -> String {
    let variable = format!("BUILDWRIGHT_PATH_{index}");
    let line = script.rsplit('\n').next().unwrap_or_default();
    let quote = if line.matches('"').count() % 2 == 1 { "" } else { "\"" };
    script.push_str(&format!("{quote}%{variable}%{quote}"));
    variable
}

/// Inside parentheses the checks do nothing, as `%errorlevel%` is filled in before the block starts.
pub fn render_batch_file(script: &str) -> String {
    let mut lines = Vec::from(OPENING);
    let mut in_list = false;
    for line in script.lines() {
        in_list = opens_list(line) || (in_list && !line.contains(')'));
        lines.push(line);
        if !in_list && !is_continued(line) {
            lines.push(STOP_IF_FAILED);
        }
    }
    lines.join("\r\n") + "\r\n"
}

/// Whether the next line has more of the items of a `for`.
fn opens_list(line: &str) -> bool {
    let line = line.to_ascii_lowercase();
    let Some((before, items)) = line.rsplit_once('(') else { return false };
    let mut words = before.split_whitespace().map(|word| word.trim_start_matches('@'));
    !items.contains(')') && words.next_back() == Some("in") && words.any(|word| word == "for")
}

fn is_continued(line: &str) -> bool {
    line.chars().rev().take_while(|&letter| letter == '^').count() % 2 == 1
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What follows the opening, with `?` for each check.
    fn outline(file: &str) -> Vec<&str> {
        let lines = file.split_terminator("\r\n").skip(OPENING.len());
        lines.map(|line| if line == STOP_IF_FAILED { "?" } else { line }).collect()
    }

    #[test]
    fn a_path_is_quoted_once() {
        let mut script = "cd ".to_owned();
        assert_eq!(append_path_reference(&mut script, 1), "BUILDWRIGHT_PATH_1");
        script.push_str("\r\ndir \"");
        append_path_reference(&mut script, 3);
        script.push('"');

        assert_eq!(
            outline(&render_batch_file(&script)),
            [r#"cd "%BUILDWRIGHT_PATH_1%""#, "?", r#"dir "%BUILDWRIGHT_PATH_3%""#, "?"]
        );
    }

    #[test]
    fn no_check_falls_inside_a_continued_line_or_a_list() {
        let file = render_batch_file("a ^\n  b ^^\nFOR %%x IN (\n1\n2) do c\necho in (\nd");
        assert_eq!(
            outline(&file),
            ["a ^", "  b ^^", "?", "FOR %%x IN (", "1", "2) do c", "?", "echo in (", "?", "d", "?"]
        );
    }
}
