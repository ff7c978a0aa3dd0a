//! The way out of a misspelt name.

const MOST_LISTED: usize = 24;

/// The known name that `name` most likely stands for.
pub fn closest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // Edit distance is quadratic, and no real name is this long.
    if name.len() > 200 {
        return None;
    }
    let name = name.to_lowercase();
    known
        .into_iter()
        .map(|candidate| (strsim::osa_distance(&name, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= (name.chars().count() / 3).max(1))
        .min_by_key(|(distance, _)| *distance)
        .map(|(_, candidate)| candidate)
}

/// "did you mean `x`?", or else the list of choices.
pub fn hint<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<&str> = known.into_iter().collect();
    if let Some(best) = closest(name, known.iter().copied()) {
        return format!("did you mean `{best}`?");
    }
    if known.is_empty() {
        return "there are none".into();
    }
    let listed: Vec<String> = known.iter().take(MOST_LISTED).map(|name| format!("`{name}`")).collect();
    format!("choose from {}{}", listed.join(", "), if known.len() > MOST_LISTED { ", …" } else { "" })
}

#[cfg(test)]
mod tests {
    use super::hint;

    #[test]
    fn suggests_a_near_name_and_otherwise_lists_them() {
        assert_eq!(hint("haeder", ["path", "header"]), "did you mean `header`?");
        assert_eq!(hint("zzz", ["path", "header"]), "choose from `path`, `header`");
    }
}
