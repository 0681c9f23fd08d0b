//! The lists in `tests/released/*.txt`. Each line is one fact, so that a list grows without a change to any line.

use std::collections::BTreeSet;
use std::path::Path;

/// The lines of a list, without comments and blank lines.
pub fn read(name: &str) -> BTreeSet<String> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/released").join(name);
    let text = std::fs::read_to_string(path).unwrap();
    text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned).collect()
}

/// Asserts that all that the list has was `found`, and that the list has all that was `found`.
#[track_caller]
pub fn assert_matches(name: &str, found: &BTreeSet<String>) {
    let listed = read(name);
    let gone: Vec<&str> = listed.difference(found).map(String::as_str).collect();
    assert!(gone.is_empty(), "tests/released/{name} promises what quorate no longer has:\n{}\n", gone.join("\n"));
    assert_lists(name, found);
}

#[track_caller]
pub fn assert_lists(name: &str, found: &BTreeSet<String>) {
    let listed = read(name);
    let new: Vec<&str> = found.difference(&listed).map(String::as_str).collect();
    assert!(new.is_empty(), "add these lines to tests/released/{name}:\n{}\n", new.join("\n"));
}
