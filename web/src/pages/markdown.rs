//! Shows a report as a forge would.

use askama::filters::Safe;
use pulldown_cmark::{CowStr, Event, HeadingLevel, Options, Parser, Tag, TagEnd, html};
use url::Url;

use super::{Frame, show};

/// Our reports keep strangers' text inert, and this does not rely on it. Links to `dashboard` become relative.
pub fn render(body: &str, dashboard: &Url, frame: &Frame) -> Safe<String> {
    let address = |text: &str| match text.strip_prefix(dashboard.as_str()) {
        Some(page) => format!("{}{page}", frame.root),
        None => show::web_address(text).map(String::from).unwrap_or_default(),
    };
    let events = Parser::new_ext(body, Options::ENABLE_TABLES).flat_map(|event| match event {
        Event::Html(text) | Event::InlineHtml(text) => markup(text),
        Event::Start(Tag::Link { link_type, dest_url, title, id }) => {
            vec![Event::Start(Tag::Link {
                link_type,
                dest_url: address(&dest_url).into(),
                title,
                id,
            })]
        }
        // Alignment would be an inline style, which the browser is told to refuse.
        Event::Start(Tag::Table(_)) => vec![Event::Start(Tag::Table(Vec::new()))],
        Event::Start(Tag::Image { .. }) | Event::End(TagEnd::Image) => Vec::new(),
        Event::Start(Tag::Heading { .. }) => vec![Event::Html("<h3>".into())],
        Event::End(TagEnd::Heading(_)) => vec![Event::End(TagEnd::Heading(HeadingLevel::H3))],
        other => vec![other],
    });
    let mut page = String::new();
    html::push_html(&mut page, events);
    Safe(page)
}

/// A report's first heading.
pub fn title(body: &str) -> &str {
    body.lines().find_map(|line| line.strip_prefix("### ")).unwrap_or("Read the comment")
}

/// A report's only HTML is its marker and its folds. Any other is shown as text.
fn markup(text: CowStr<'_>) -> Vec<Event<'_>> {
    const OPEN: &str = "<details><summary>";
    const TITLED: &str = "</summary>";
    let line = text.trim();
    if let Some(title) = line.strip_prefix(OPEN).and_then(|rest| rest.strip_suffix(TITLED)) {
        vec![
            Event::Html(OPEN.into()),
            Event::Text(title.to_owned().into()),
            Event::Html(TITLED.into()),
        ]
    } else if line == "</details>" {
        vec![Event::Html(text)]
    } else if line.starts_with("<!-- buildwright:") {
        Vec::new()
    } else {
        vec![Event::Text(text)]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn html(body: &str) -> String {
        let frame = Frame {
            visitor: Default::default(),
            root: "../".to_owned(),
            section: String::new(),
            now: jiff::Timestamp::UNIX_EPOCH,
        };
        render(body, &"https://example.org/ci/".parse().unwrap(), &frame).0
    }

    #[test]
    fn a_report_keeps_its_folds_and_links_and_loses_its_marker() {
        let body = "<!-- buildwright:postmerge -->\n# Broke\n\n<details><summary>More</summary>\n\n\
                    [log](https://example.org/ci/builds/1)\n\n</details>\n";
        assert_eq!(
            html(body).replace('\n', ""),
            r#"<h3>Broke</h3><details><summary>More</summary><p><a href="../builds/1">log</a></p></details>"#
        );
    }

    #[test]
    fn a_table_is_a_table_with_no_style() {
        let page = html("| Builder | Tests |\n|---|--:|\n| `unit` | 3 |\n");
        assert!(page.contains("<td><code>unit</code></td><td>3</td>"), "{page}");
    }

    #[test]
    fn no_other_markup_is_live() {
        let page = html(
            "<script>a</script>\n\nb <img src=x> ![c](https://example.org/c) [d](javascript:e)\n\n\
             <details><summary><img src=x></summary>\n",
        );
        for live in ["<script", "<img", "javascript:"] {
            assert!(!page.contains(live), "{page}");
        }
    }
}
