//! The variables that `export_env` steps hand to later ones.

use std::collections::BTreeMap;

use bytesize::ByteSize;
use protocol::Ending;

use crate::process::{Mark, is_same_variable};

/// Bytes in one line. Linux starts no program with a variable of 128 KiB.
const LINE: usize = 100 << 10;
/// Bytes that a build may export in all.
const TOTAL: usize = 512 << 10;

#[derive(Clone, Default)]
pub struct Exports {
    /// Names and values, by the name as this system compares it.
    variables: BTreeMap<String, (String, String)>,
    size: usize,
}

impl Exports {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.variables.get(&key(name)).map(|(_, value)| value.as_str())
    }

    pub fn iter(&self) -> impl Iterator<Item = &(String, String)> {
        self.variables.values()
    }

    fn insert(&mut self, name: &str, value: String) {
        self.size += name.len() + value.len();
        if let Some((name, value)) = self.variables.insert(key(name), (name.to_owned(), value)) {
            self.size -= name.len() + value.len();
        }
    }
}

fn key(name: &str) -> String {
    if cfg!(windows) { name.to_ascii_uppercase() } else { name.to_owned() }
}

/// Reads assignments from output that is cut anywhere.
pub struct ExportReader {
    /// Or the limit that was passed.
    exports: Result<Exports, String>,
    /// One byte more than [`LINE`] at most.
    line: Vec<u8>,
}

impl ExportReader {
    pub fn new(earlier: Exports) -> Self {
        Self { exports: Ok(earlier), line: Vec::new() }
    }

    pub fn read(&mut self, bytes: &[u8]) {
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend(piece.iter().take(LINE + 1 - self.line.len()));
            if piece.ends_with(b"\n") {
                self.end_line();
            }
        }
    }

    pub fn finish(mut self) -> Result<Exports, Ending> {
        self.end_line();
        self.exports.map_err(Ending::Unable)
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        let text = String::from_utf8_lossy(&line);
        let (Ok(exports), Some((name, value))) = (&mut self.exports, assignment(&text)) else {
            return;
        };
        if is_same_variable(name, Mark::VARIABLE) {
            return;
        }
        exports.insert(name, unquote(value));
        let past =
            |what, limit| Err(format!("cannot export `{name}`: {what} {}", ByteSize(limit as u64)));
        if line.len() > LINE {
            self.exports = past("its line is longer than", LINE);
        } else if exports.size > TOTAL {
            self.exports = past("a build's exports may not exceed", TOTAL);
        }
    }
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let line = line.trim_start_matches('\u{feff}').trim();
    let keyword = ["export ", "declare -x "].iter().find_map(|word| line.strip_prefix(word));
    let (name, value) = keyword.unwrap_or(line).trim_start().split_once('=')?;
    let is_name = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "_()".contains(letter));
    (is_name && !value.contains('\0')).then_some((name, value))
}

/// A value that does not start with a quote is taken as it is, since `env` and `set` print spaces and backslashes bare.
fn unquote(value: &str) -> String {
    let Some(quote) = value.chars().next().filter(|first| ['"', '\''].contains(first)) else {
        return value.to_owned();
    };
    let as_a_shell_would = shlex::split(value).filter(|_| cfg!(unix));
    match as_a_shell_would.as_deref() {
        Some([word]) => word.clone(),
        _ => {
            let inner = value[1..].strip_suffix(quote).filter(|inner| !inner.contains(quote));
            inner.unwrap_or(value).to_owned()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(output: &str, cut: usize) -> Result<Vec<String>, Ending> {
        let mut reader = ExportReader::new(Exports::default());
        output.as_bytes().chunks(cut).for_each(|piece| reader.read(piece));
        Ok(reader.finish()?.iter().map(|(name, value)| format!("{name}={value}")).collect())
    }

    #[test]
    fn assignments_are_read_as_tools_print_them_however_the_output_is_cut() {
        let output = "\u{feff}A=1\r\nA=é=2\r\n\r\nexport B='clang;lld'\ndeclare -x C=\"a b\"\nD=\n\
            E=\"C:\\dir\\\"\nF=\"a\" \"b\"\n+ G=traced\n-DH=flag\nI = 1\n=C:=C:\\\nJ=\0\n\
            BUILDWRIGHT_PROCESS_MARKS=x\nProgramFiles(x86)=C:\\Program Files (x86)";
        let exported = [
            "A=é=2",
            "B=clang;lld",
            "C=a b",
            "D=",
            r"E=C:\dir\",
            r#"F="a" "b""#,
            r"ProgramFiles(x86)=C:\Program Files (x86)",
        ];
        for cut in [1, 7, 1000] {
            assert_eq!(read(output, cut).unwrap(), exported);
        }
    }

    #[test]
    fn only_assignments_count_towards_the_limits() {
        let long = "x".repeat(LINE);
        assert_eq!(read(&format!("{long}{long}\nA=1"), 4096).unwrap(), ["A=1"]);
        let too_long = "cannot export `A`: its line is longer than 100.0 KiB";
        assert_eq!(read(&format!("A={long}"), 4096), Err(Ending::Unable(too_long.into())));
        let many: String = (0..6).map(|number| format!("A{number}={}\n", &long[9..])).collect();
        assert!(matches!(read(&many, 4096), Err(Ending::Unable(why)) if why.contains("`A5`")));
    }
}
