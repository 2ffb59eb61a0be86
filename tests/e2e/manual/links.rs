//! The links between the pages, and to the checkout's files.

use std::collections::{BTreeSet, HashMap};

use pulldown_cmark::{Event, Tag, TagEnd};
use url::Url;

use crate::support::manual::{Page, pages};

fn address(page: &Page) -> Url {
    Url::from_directory_path(env!("CARGO_MANIFEST_DIR")).unwrap().join(&page.name).unwrap()
}

/// Those that stay in the checkout.
fn links(page: &Page) -> Vec<Url> {
    let target = |event| match event {
        Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
            Some(address(page).join(&dest_url).unwrap())
        }
        _ => None,
    };
    page.events().filter_map(target).filter(|url| url.scheme() == "file").collect()
}

/// As GitHub makes them of headings.
fn anchors(page: &Page) -> Vec<String> {
    let (mut anchors, mut seen, mut text) = (Vec::new(), HashMap::new(), String::new());
    for event in page.events() {
        match event {
            Event::Start(Tag::Heading { .. }) => text.clear(),
            Event::Text(part) | Event::Code(part) => text += &part,
            Event::End(TagEnd::Heading(_)) => {
                let mut anchor = text.to_lowercase().replace(' ', "-");
                anchor.retain(|letter| letter.is_alphanumeric() || "-_".contains(letter));
                let earlier = *seen.entry(anchor.clone()).and_modify(|n| *n += 1).or_insert(0);
                anchors.push(if earlier == 0 { anchor } else { format!("{anchor}-{earlier}") });
            }
            _ => {}
        }
    }
    anchors
}

#[test]
fn every_link_leads_to_a_file_and_to_its_heading() {
    let (pages, mut broken) = (pages(), Vec::new());
    let anchors: HashMap<_, _> =
        pages.iter().map(|page| (address(page).path().to_owned(), anchors(page))).collect();
    for page in &pages {
        for link in links(page) {
            let is_there = |anchor: &str| {
                anchors.get(link.path()).is_some_and(|all| all.iter().any(|it| it == anchor))
            };
            if !link.to_file_path().unwrap().exists() || !link.fragment().is_none_or(is_there) {
                broken.push(format!(
                    "{}: {}",
                    page.name,
                    address(page).make_relative(&link).unwrap()
                ));
            }
        }
    }
    assert_eq!(broken, [""; 0]);
}

#[test]
fn every_page_can_be_reached_from_the_readme() {
    let (mut next, mut left): (Vec<_>, Vec<_>) =
        pages().into_iter().partition(|page| page.name == "README.md");
    while let Some(page) = next.pop() {
        let targets = BTreeSet::from_iter(links(&page).iter().map(|link| link.path().to_owned()));
        next.extend(left.extract_if(.., |page| targets.contains(address(page).path())));
    }
    assert_eq!(Vec::from_iter(left.iter().map(|page| &page.name)), [""; 0]);
}
