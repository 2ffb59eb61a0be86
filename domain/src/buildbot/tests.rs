//! Buildbot's links, queries and log contents.

use serde_json::{Value, json};

use super::link::Link;
use super::query::{Field, Kind, Query};
use super::*;
use crate::config;

fn enrolled(id: i64, name: &str, last_build: Option<i64>, is_current: bool) -> Enrolled {
    Enrolled {
        id,
        name: name.parse().unwrap(),
        last_build: last_build.map(BuildNumber),
        is_current,
    }
}

#[test]
fn a_link_that_may_be_buildbots_is_never_taken_for_ours() {
    let builders = [
        enrolled(5, "moved", Some(900), true),
        enrolled(6, "moved", Some(10), false),
        enrolled(FIRST_OWN_ID, "moved", None, false),
        enrolled(FIRST_OWN_ID + 1, "trial", None, true),
    ];
    let ours = |link: &str, old| Some(Link::parse(link)?.ours(&builders, old)?.id);
    for (link, with_old_server, without) in [
        ("/builders/5/builds/901", Some(5), Some(5)),
        ("builders/moved/builds/901/steps/2/logs/stdio?jump_to_line=3", Some(5), Some(5)),
        ("/builders/5", Some(5), Some(5)),
        ("/builders/5/builds/900", None, None),
        ("/builders/moved/builds/3", None, None),
        ("/builders/6/builds/901", None, None),
        ("/builders/1/builds/1", None, None),
        ("/builders/1000001/builds/3", Some(FIRST_OWN_ID), Some(FIRST_OWN_ID)),
        ("/builders/trial/builds/3", None, Some(FIRST_OWN_ID + 1)),
        ("/builders/trial", None, Some(FIRST_OWN_ID + 1)),
        ("/builders/5/builds/last", None, None),
        ("/buildrequests/5", None, None),
    ] {
        assert_eq!((ours(link, true), ours(link, false)), (with_old_server, without), "{link}");
    }
}

#[test]
fn an_excerpt_is_the_same_wherever_its_chunks_end() {
    let log = [b"skipped\n".as_slice(), "größer ✓\n\n".as_bytes(), b"bad \xff\nlast \xe2"].concat();
    for size in 1..=log.len() {
        let text = |wanted| {
            let mut excerpt = Excerpt::new(wanted, 0);
            String::from_iter(log.chunks(size).map(|chunk| excerpt.push(chunk))) + &excerpt.finish()
        };
        assert_eq!(text(1..5), "ogrößer ✓\no\nobad \u{fffd}\nolast \u{fffd}\n");
        assert_eq!(text(1..2), "ogrößer ✓\n");
    }
}

#[test]
fn a_reply_that_would_be_too_long_is_refused_and_not_cut() {
    let fields = [Field { name: "id", kind: Kind::Int, source: () }];
    assert!(query::check_size(10_000).is_ok() && query::check_size(10_001).is_err());
    assert!(Query::parse(&"id=1&".repeat(501), &fields).is_err());
}

#[test]
fn null_sorts_first_and_meets_no_comparison() {
    let fields = [Field { name: "id", kind: Kind::Int, source: () }];
    let ids = |text| {
        let records = serde_json::from_value(json!([{"id": 2}, {"id": null}, {"id": -1}])).unwrap();
        let (page, _) = Query::parse(text, &fields).unwrap().apply(records);
        Value::from_iter(page.iter().map(|record| record["id"].clone()))
    };
    assert_eq!(ids("order=id"), json!([null, -1, 2]));
    assert_eq!(ids("id__lt=2"), json!([-1]));
}

#[test]
fn a_claim_that_could_send_a_link_astray_is_a_mistake() {
    let report = |yaml: &str| config::from_text(yaml).unwrap_err().to_string();
    let claiming = |claim| format!("builders: {{a: {{buildbot: {claim}, steps: build}}}}");
    assert!(report(&claiming("{id: 5}")).contains("needs `last_build`"));
    assert!(report(&claiming("{id: 1000001, last_build: 1}")).contains("at most 1000000"));
    let shared = "templates: {t: {buildbot: {id: 5, last_build: 1}, steps: build}}
builders: {a: {extends: t}, b: {extends: t}}";
    assert!(report(shared).contains("`a` and `b` both claim the Buildbot id 5"));
    let itself =
        "server: {url: 'https://ci.example.org', buildbot: 'https://ci.example.org/buildbot'}";
    assert!(report(itself).contains("leads back here"));
}

#[test]
fn a_claim_was_a_mistake_unless_it_is_kept_or_its_builder_is_renamed() {
    let claim = |id| Claim { id, last_build: BuildNumber(1) };
    let held = HashMap::from([("a".parse().unwrap(), claim(1)), ("b".parse().unwrap(), claim(2))]);
    for (now, wanted) in [
        (&[("a", Some(1)), ("b", None)][..], &[][..]),
        (&[("renamed", Some(1))], &[]),
        (&[("a", Some(3))], &[1]),
        (&[("a", None), ("new", Some(1))], &[1]),
        (&[("a", Some(2)), ("b", Some(1))], &[1, 2]),
        (&[("b", Some(1))], &[1, 2]),
    ] {
        let builder = |(name, id): &(&str, Option<i64>)| {
            let claim = id.map(|id| format!("buildbot: {{id: {id}, last_build: 1}}"));
            format!("{name}: {{steps: [run: x], {}}}", claim.unwrap_or_default())
        };
        let builders = Vec::from_iter(now.iter().map(builder)).join(", ");
        let config = config::from_text(&format!("builders: {{{builders}}}")).unwrap();
        let mut ids = Vec::from_iter(mistaken(&held, &config).into_iter().map(|(_, id)| id));
        ids.sort();
        assert_eq!(ids, wanted, "{builders}");
    }
}
