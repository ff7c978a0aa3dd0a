//! The list in the manual is made from the tables. `WASMILL_UPDATE=1` rewrites it.

use std::{collections::HashSet, fs, path::Path};

use wasmill_expr::aggregate;

use crate::{FAMILIES, names};

const START: &str = "<!-- What follows is generated: WASMILL_UPDATE=1 cargo test -p wasmill-functions -->\n";

fn listing() -> String {
    let families = FAMILIES
        .iter()
        .map(|(family, functions)| (*family, functions.iter().flat_map(|f| f.names()).collect()));
    let mut text = format!(
        "\nThere are {} scalar and {} aggregate functions.\n\n| Family | Functions |\n|---|---|\n",
        names().count(),
        aggregate::names().count()
    );
    for (family, mut members) in families.chain([("Aggregates", aggregate::names().collect::<Vec<_>>())]) {
        members.sort_unstable();
        text += &format!("| {family} | `{}` |\n", members.join("`, `"));
    }
    text
}

#[test]
fn the_manual_lists_every_function() {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/sql-functions.md");
    let manual = fs::read_to_string(&path).unwrap();
    let (prose, listed) = manual.split_once(START).unwrap();
    match std::env::var_os("WASMILL_UPDATE") {
        Some(_) => fs::write(&path, [prose, START, &listing()].concat()).unwrap(),
        None => assert_eq!(listed, listing(), "run again with WASMILL_UPDATE=1"),
    }
}

#[test]
fn no_name_is_taken_twice() {
    let mut seen = HashSet::new();
    assert_eq!(names().chain(aggregate::names()).find(|name| !seen.insert(*name)), None);
}
