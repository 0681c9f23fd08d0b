//! Tests that no released id is ever lost, and that the manual explains every id.

use std::{collections::BTreeSet, fmt::Display, fs};

use serde::Serialize;
use strum::IntoEnumIterator;

use crate::{diagnose::ProblemId, error::ErrorId, preflight::CheckId};

/// Returns the ids as JSON has them, after checking that text output has the same words.
fn ids<Id: IntoEnumIterator + Serialize + Display>() -> BTreeSet<String> {
    Id::iter()
        .inspect(|id| assert_eq!(serde_json::to_value(id).unwrap(), id.to_string()))
        .map(|id| id.to_string())
        .collect()
}

#[test]
fn the_ids_are_exactly_those_on_the_released_list() {
    let list = fs::read_to_string("tests/released/ids.txt").unwrap();
    for (kind, ids) in [("check ", ids::<CheckId>()), ("error ", ids::<ErrorId>()), ("problem ", ids::<ProblemId>())] {
        let listed: BTreeSet<String> =
            list.lines().filter_map(|line| line.strip_prefix(kind)).map(Into::into).collect();
        assert_eq!(ids, listed, "an id may never go, and a new one must be added to tests/released/ids.txt");
    }
}

#[test]
fn the_manual_gives_the_meaning_and_the_cure_of_every_id() {
    for (page, ids) in [("docs/errors.md", ids::<ErrorId>()), ("docs/troubleshooting.md", ids::<ProblemId>())] {
        let (text, mut explained) = (fs::read_to_string(page).unwrap(), Vec::new());
        for row in text.lines().filter_map(|line| line.strip_prefix("| `")) {
            let cells: Vec<&str> = row.trim_end_matches('|').split('|').map(str::trim).collect();
            assert!(cells.len() >= 3 && !cells.contains(&""), "{page} lacks a meaning or a cure in: {row}");
            explained.push(cells[0].trim_end_matches('`').to_owned());
        }
        explained.sort();
        assert_eq!(explained, Vec::from_iter(ids), "{page} must have exactly one row for each id");
    }
}
