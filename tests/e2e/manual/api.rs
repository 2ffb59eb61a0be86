//! What the pages say of the API, beside the description that is made with its router.

use std::collections::BTreeSet;

use regex::Regex;
use reqwest::Method;
use serde_json::Value;

use crate::support::api::{items, text};
use crate::support::farm::{Farm, Site};
use crate::support::manual::{Page, pages};

async fn described() -> (Farm, Value) {
    let farm = Site::new().serve("{}").await;
    let description = farm.get("openapi.json").await;
    (farm, description)
}

fn api_page() -> Page {
    pages().into_iter().find(|page| page.name == "docs/api.md").unwrap()
}

fn is_route(pattern: &str, path: &str) -> bool {
    let (pattern, path) = (pattern.split('/'), path.split('/'));
    pattern.clone().count() == path.clone().count()
        && pattern.zip(path).all(|(wanted, part)| wanted == part || wanted.starts_with('{'))
}

#[tokio::test]
#[ignore = "needs git"]
async fn every_route_that_a_page_shows_is_served_with_its_method_and_parameters() {
    let (farm, description) = described().await;
    let routes = description["paths"].as_object().unwrap();
    let of_api = Regex::new(r"(?:(GET|POST) )?(/api/v1/[\w{}/.-]*[\w}])(\?[\w=&-]+|/)?").unwrap();
    let other = Regex::new(r"^(GET|POST) /(\S+)$").unwrap();
    let (mut shown, mut wrong) = (0, Vec::new());
    for page in pages() {
        for code in [page.spans(), page.blocks(&["sh", "console"])].concat() {
            for found in of_api.captures_iter(&code).filter(|it| &it[2] != "/api/v1/openapi.json") {
                let route = routes.iter().find(|(pattern, _)| is_route(pattern, &found[2]));
                let query = found.get(3).map_or("", |query| &query.as_str()[1..]);
                let fits = |(method, operation): (&String, &Value)| {
                    let takes =
                        |name| items(&operation["parameters"]).iter().any(|it| it["name"] == name);
                    found.get(1).is_none_or(|it| it.as_str().eq_ignore_ascii_case(method))
                        && url::form_urlencoded::parse(query.as_bytes())
                            .all(|it| takes(it.0.into_owned()))
                };
                if !route.is_some_and(|(_, it)| it.as_object().unwrap().iter().any(fits)) {
                    wrong.push(format!("{}: {}", page.name, &found[0]));
                }
                shown += 1;
            }
            if let Some(found) = other.captures(&code).filter(|it| !it[2].starts_with("api/v1/")) {
                let answer = farm.request(Method::PUT, &found[2]).send().await.unwrap();
                let allowed = answer.headers().get("allow").map(|it| it.to_str().unwrap());
                if !allowed.is_some_and(|allowed| allowed.contains(&found[1])) {
                    wrong.push(format!("{}: {code}", page.name));
                }
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
    assert!(shown >= 8, "only {shown} were found");
}

#[tokio::test]
#[ignore = "needs git"]
async fn the_api_page_has_every_group_of_routes_and_only_words_that_the_api_has() {
    let ((_farm, description), spans) = (described().await, api_page().spans());

    let routes = description["paths"].as_object().unwrap().keys();
    let groups = BTreeSet::from_iter(routes.map(|route| route.split('/').nth(3).unwrap()));
    let is_word = |text: &&str| text.bytes().all(|it| it.is_ascii_lowercase() || it == b'_');
    let listed = spans.iter().filter_map(|span| span.strip_prefix('/')).filter(is_word);
    assert_eq!(BTreeSet::from_iter(listed), groups);

    // Keys of the configuration, a crate, and values that the description gives only as text.
    let others = ["after", "cron", "csrf", "ok", "protocol", "signed_in", "untagged"];
    let whole = description.to_string();
    let words = spans.iter().map(String::as_str).filter(is_word);
    let unknown =
        words.filter(|word| !others.contains(word) && !whole.contains(&format!("\"{word}\"")));
    assert_eq!(Vec::from_iter(unknown), [""; 0]);

    let schemas = &description["components"]["schemas"];
    let kinds = Regex::new(r#""kind":\{[^{}]*"enum":\["(\w+)"\]"#).unwrap();
    let hits = schemas["Hit"].to_string();
    let kinds = Vec::from_iter(kinds.captures_iter(&hits).map(|it| it.extract::<1>().1[0]));
    assert!(!kinds.is_empty(), "{hits}");
    for value in items(&schemas["Gap"]["enum"]).iter().map(text).chain(kinds) {
        assert!(spans.iter().any(|span| span == value), "{value}");
    }
}
