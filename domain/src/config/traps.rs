//! YAML's traps, put in words that say what to do.

use std::collections::HashMap;

use super::limits;
use super::mistake::Mistake;
use super::nesting::runaway_bracket;
use super::node::Span;

pub const TOO_MANY_VALUES: &str = "the configuration is too large once its aliases are expanded";
pub const TOO_DEEP: &str = "lists and maps are nested too deeply";
pub const TAG: &str = "YAML reads a leading `!` as a tag";
pub const COMPLEX_KEY: &str = "a list or a map cannot be a key";

/// Finds what the parser would get wrong or take too long over. `error_at` is where it rejects a text, if it does.
pub fn before_parsing(
    file: usize,
    text: &str,
    error_at: impl Fn(&str) -> Option<usize>,
) -> Option<Mistake> {
    if let Some(offset) = runaway_bracket(text) {
        return Some(explain(file, text, Some(offset), TOO_DEEP));
    }
    let (name, first, second) = repeated_anchor(text, error_at)?;
    let at = |start| Span { file, start, end: start + name.len() };
    Some(Mistake::duplicate("anchor", name, at(second), at(first)))
}

/// Once an anchor's name is used again, serde_yaml resolves its aliases to some other anchor.
fn repeated_anchor(
    text: &str,
    error_at: impl Fn(&str) -> Option<usize>,
) -> Option<(&str, usize, usize)> {
    const MOST_TRIED: usize = 8;
    let mut seen = HashMap::new();
    let repeats = text.match_indices('&').filter_map(|(start, _)| {
        let opens_a_word = text[..start].ends_with([' ', '\n', '[', '{', ',']);
        let is_in_name = |byte: &u8| byte.is_ascii_alphanumeric() || b"-_".contains(byte);
        let length = text[start + 1..].bytes().take_while(is_in_name).count();
        let name = (opens_a_word && length > 0).then(|| &text[start..=start + length])?;
        Some((name, seen.insert(name, start)?, start))
    });
    // No token starts with `@`, so it is refused where an anchor stood, but not in a comment or inside a value.
    let is_anchor =
        |at: usize| error_at(&format!("{}@{}", &text[..at], &text[at + 1..])) == Some(at);
    repeats.take(MOST_TRIED).find(|&(_, first, second)| is_anchor(second) && is_anchor(first))
}

/// Turns the parser's `error` into a mistake.
pub fn explain(file: usize, text: &str, offset: Option<usize>, error: &str) -> Mistake {
    let several = error.contains("more than one document");
    let offset = if several { second_document(text) } else { position_in(error).or(offset) };
    let last = text.trim_end().len().saturating_sub(1);
    let start = text.floor_char_boundary(offset.unwrap_or(0).min(last));
    let at = Span { file, start, end: text.ceil_char_boundary(start + 1) };
    if several {
        let mistake = Mistake::new(at, "a file holds one YAML document, and this starts another");
        return mistake.help("remove the `---`, or move the rest to a file and `include` it");
    }
    if error.contains(TOO_MANY_VALUES) || error.contains("repetition limit") {
        let help = format!("the limit is {} values", limits::VALUES);
        return Mistake::new(at, TOO_MANY_VALUES).help(help);
    }
    if error.contains(TOO_DEEP) {
        let help = format!(
            "the limit is {} levels; an alias cannot be inside its own anchor",
            limits::DEPTH
        );
        return Mistake::new(at, TOO_DEEP).help(help);
    }
    let ours = [TAG, COMPLEX_KEY].into_iter().find(|ours| error.contains(ours));
    let message =
        ours.map_or_else(|| format!("invalid YAML: {}", without_first_place(error)), str::to_owned);
    let mistake = Mistake::new(at, message);
    match advice(text, start, error) {
        Some(help) => mistake.help(help),
        None => mistake,
    }
}

/// A forbidden character is reported by its offset alone.
fn position_in(error: &str) -> Option<usize> {
    error.rsplit_once(" at position ")?.1.parse().ok()
}

fn second_document(text: &str) -> Option<usize> {
    let mut content = text
        .split_inclusive('\n')
        .filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', '%']));
    content.next();
    let marker = content.find(|line| line.starts_with("---") || line.starts_with("..."))?;
    Some(marker.as_ptr().addr() - text.as_ptr().addr())
}

/// The excerpt shows that place. A second one, where a bracket or a quote was opened, stays.
fn without_first_place(error: &str) -> String {
    match error.split_once(" at line ").or_else(|| error.split_once(" at position ")) {
        Some((problem, rest)) => problem.to_owned() + rest.find(',').map_or("", |at| &rest[at..]),
        None => error.to_owned(),
    }
}

fn advice(text: &str, offset: usize, error: &str) -> Option<&'static str> {
    let line_start = text[..offset].rfind('\n').map_or(0, |end| end + 1);
    let line = text[line_start..].lines().next().unwrap_or_default();
    let here = &text[offset..];
    let indent = &line[..line.len() - line.trim_start().len()];
    Some(if error.contains(TAG) {
        "put the value in quotes; to leave paths out, use `ignore_paths`"
    } else if error.contains("scanning an alias") || error.contains("unknown anchor") {
        "a leading `*` names an `&anchor` above it in this file, so a pattern needs quotes: \"**/*.md\""
    } else if line.contains("${{") && error.contains("flow") {
        "inside `[ ]` or `{ }`, a value with `${{ }}` needs quotes: [\"--jobs=${{ jobs }}\"]"
    } else if error.contains(COMPLEX_KEY) {
        "a substitution is written `${{ name }}`, and a value that starts with `{` or `[` needs quotes"
    } else if indent.contains('\t') || here.starts_with('\t') {
        "YAML is indented with spaces, not tabs"
    } else if here.starts_with(['@', '`', '%']) {
        "a value that starts with this character needs quotes"
    } else if error.contains("mapping values are not allowed") {
        "a value with `: ` in it needs quotes; otherwise check the indentation and the `:` of the line above"
    } else if error.contains("escape") || error.contains("hexadecimal") {
        "`\\` starts an escape in double quotes, but not in single ones"
    } else if error.contains("did not find expected key") || error.contains("expected '-'") {
        "check the indentation; a value that starts with a quote or a bracket must end with it"
    } else {
        return None;
    })
}
