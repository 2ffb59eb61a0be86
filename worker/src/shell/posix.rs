//! Shell strings for `bash` and `sh`.
//!
//! An awkward path goes into a shell variable, and the script refers to that. So even where the quoting around it is
//! misjudged, no part of a path is ever run as code.

use super::{Piece, quote};

pub fn script(pieces: &[Piece]) -> String {
    let (mut assignments, mut script) = (String::new(), String::new());
    for (number, piece) in pieces.iter().enumerate() {
        match piece {
            Piece::Code(code) => script.push_str(code),
            Piece::Path(path) if is_plain(path) => script.push_str(path),
            Piece::Path(path) => {
                let variable = format!("buildwright_path_{number}");
                assignments.push_str(&format!("{variable}={}; ", quote(path)));
                script.push_str(&match context_after(&script) {
                    Context::Bare => format!("\"${{{variable}}}\""),
                    Context::Expanding => format!("${{{variable}}}"),
                    Context::SingleQuotes => format!("'\"${{{variable}}}\"'"),
                    Context::AnsiCQuotes => format!("'\"${{{variable}}}\"$'"),
                    Context::Verbatim => path.clone(),
                });
            }
        }
    }
    // On the script's first line, so that the shell's line numbers stay right.
    assignments + &script
}

fn is_plain(path: &str) -> bool {
    path.chars().all(|letter| letter.is_ascii_alphanumeric() || "/._-+@".contains(letter))
}

enum Context {
    Bare,
    /// In double quotes, or in a here-document that expands variables.
    Expanding,
    SingleQuotes,
    /// In bash's `$'...'`.
    AnsiCQuotes,
    /// In a here-document with a quoted delimiter.
    Verbatim,
}

/// Follows the shell's quoting to the end of `script`.
fn context_after(script: &str) -> Context {
    // The quotes, backquotes and parentheses that are open, innermost last. `$` stands for bash's `$'`.
    let mut open = Vec::new();
    let mut documents = Vec::new();
    let mut rest = script;
    let mut previous = '\n';
    while let Some(letter) = take_letter(&mut rest) {
        match (open.last().copied(), letter) {
            (Some('\''), '\'') | (Some('"'), '"') | (Some('`'), '`') | (Some('('), ')') => {
                open.pop();
            }
            (Some('\''), _) => {}
            (Some('$'), '\'') => drop(open.pop()),
            (_, '\\') => drop(take_letter(&mut rest)),
            (Some('$'), _) => {}
            (_, '`') => open.push('`'),
            (_, '$') if rest.starts_with('(') => open.extend(take_letter(&mut rest)),
            (Some('"'), _) => {}
            (_, '$') if rest.starts_with('\'') => {
                open.extend(take_letter(&mut rest).and(Some('$')))
            }
            // A here-string, whose word is quoted like any other.
            (_, '<') if rest.starts_with("<<") => rest = &rest[2..],
            (_, '\'' | '"' | '(') => open.push(letter),
            (_, '#') if " \t\n;&|(".contains(previous) => {
                rest = &rest[rest.find('\n').unwrap_or(rest.len())..];
            }
            // Between double parentheses this is a shift.
            (_, '<') if rest.starts_with('<') && !open.ends_with(&['(', '(']) => {
                documents.extend(HereDocument::take(&mut rest));
            }
            (_, '\n') => {
                if let Some(unended) = documents.drain(..).find(|it| !it.skip_body(&mut rest)) {
                    return if unended.quoted { Context::Verbatim } else { Context::Expanding };
                }
            }
            _ => {}
        }
        previous = letter;
    }
    match open.last() {
        Some('\'') => Context::SingleQuotes,
        Some('$') => Context::AnsiCQuotes,
        Some('"') => Context::Expanding,
        _ => Context::Bare,
    }
}

fn take_letter(text: &mut &str) -> Option<char> {
    let letter = text.chars().next()?;
    *text = &text[letter.len_utf8()..];
    Some(letter)
}

struct HereDocument {
    delimiter: String,
    quoted: bool,
}

impl HereDocument {
    /// Reads what follows the first `<` of `<<`.
    fn take(text: &mut &str) -> Option<Self> {
        let start = text[1..].trim_start_matches(['-', ' ', '\t']);
        let end = start.find(|letter| " \t\n;&|<>()".contains(letter)).unwrap_or(start.len());
        let word;
        (word, *text) = start.split_at(end);
        let delimiter = word.replace(['\'', '"', '\\'], "");
        (!word.is_empty()).then(|| Self { quoted: delimiter != word, delimiter })
    }

    /// Whether the document ends within `text`.
    fn skip_body(&self, text: &mut &str) -> bool {
        while let Some((line, rest)) = text.split_once('\n') {
            *text = rest;
            if line.trim_start_matches('\t') == self.delimiter {
                return true;
            }
        }
        false
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn a_path_arrives_unchanged_in_every_kind_of_quoting() {
        let templates = [
            "printf '%s\\n' PATH",
            "printf '%s\\n' \"PATH\"",
            "printf '%s\\n' 'PATH'",
            "x=PATH; printf '%s\\n' \"$x\"",
            "printf '%s\\n' \"$(printf %s PATH)\"",
            "printf '%s\\n' \"$(printf %s 'PATH')\"",
            "printf '%s\\n' \"`printf %s PATH`\"",
            "printf '%s\\n' \"${unset:-PATH}\"",
            ": \"it's\" \\' '\"' \"\\\"\" a#b $((1<<2))\nprintf '%s\\n' PATH",
            "# don't\nprintf '%s\\n' PATH # \"",
            "cat <<EOF\nPATH\nEOF",
            "cat <<'EOF'\nPATH\nEOF",
            ": <<-EOF\n\tit's\n\tEOF\nprintf '%s\\n' PATH",
        ];
        for path in ["/plain/src", "/a  b/it's \"$HOME\" `id` \\n *;#é"] {
            for (program, template) in ["/bin/sh", "bash"]
                .into_iter()
                .flat_map(|it| templates.map(|template| (it, template)))
            {
                let (before, after) = template.split_once("PATH").unwrap();
                let pieces = [Piece::Code(before), Piece::Path(path.into()), Piece::Code(after)];

                let mut shell = std::process::Command::new(program);
                let printed = shell.args(["-ec", &script(&pieces)]).output().unwrap().stdout;

                assert_eq!(
                    String::from_utf8(printed).unwrap(),
                    format!("{path}\n"),
                    "{program}: {template}"
                );
            }
        }
    }

    #[test]
    fn path_is_preserved_in_bash_specific_quoting() {
        let templates = [
            r"printf %s $'PATH\n'",
            r": $'it\'s'; printf '%s\n' PATH",
            "cat <<< PATH",
            ": <<< word\nprintf '%s\\n' 'PATH'",
            "[[ PATH == /a* ]] && words=(PATH) && printf '%s\\n' \"${words[@]}\"",
        ];
        let path = "/a  b/it's \"$HOME\" `id` \\n *;#é";
        for template in templates {
            let pieces = template
                .split("PATH")
                .flat_map(|code| [Piece::Path(path.into()), Piece::Code(code)]);
            let script = script(&Vec::from_iter(pieces.skip(1)));

            let output =
                std::process::Command::new("bash").args(["-ec", &script]).output().unwrap();

            assert_eq!(
                String::from_utf8(output.stdout).unwrap(),
                format!("{path}\n"),
                "{template}"
            );
        }
    }
}
