//! What somebody who wrote an unknown name may have meant.

/// The valid name that `name` is most likely a slip for, if any is close.
pub fn nearest<'a>(name: &str, valid: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let simple = |text: &str| -> String {
        text.to_lowercase().replace('-', "_").chars().take(128).collect()
    };
    let name = simple(name);
    let distance = |candidate: &str| {
        let candidate = simple(candidate);
        let distance = strsim::osa_distance(&name, &candidate);
        let is_part = name.len().min(candidate.len()) >= 3
            && (name.contains(&candidate) || candidate.contains(&name));
        (is_part || distance <= name.len().max(candidate.len()).max(3) / 3).then_some(distance)
    };
    let close = valid.into_iter().filter_map(|candidate| Some((distance(candidate)?, candidate)));
    close.min_by_key(|&(distance, _)| distance).map(|(_, candidate)| candidate)
}

/// What to tell somebody who wrote `name` where only these are valid.
pub fn suggest(name: &str, valid: &[&str]) -> String {
    const LISTED: usize = 20;
    if let Some(nearest) = nearest(name, valid.iter().copied()) {
        return format!("did you mean `{nearest}`?");
    }
    let listed: Vec<String> = valid.iter().take(LISTED).map(|name| format!("`{name}`")).collect();
    match listed.as_slice() {
        [] => "none is defined".to_owned(),
        [only] => format!("the only one is {only}"),
        _ if valid.len() > LISTED => format!("expected one of {}, …", listed.join(", ")),
        _ => format!("expected one of {}", listed.join(", ")),
    }
}
