//! Collects what is wrong with an inventory, so that one run reports all of it.

use std::{
    cell::RefCell,
    collections::HashSet,
    path::{Path, PathBuf},
};

use super::file::Place;
use crate::{
    error::{Error, ErrorId, Result},
    report::count,
};

/// Errors past this number are counted but not listed, and so are warnings.
const MAX_LISTED: usize = 100;

#[derive(Default)]
pub struct Findings {
    errors: RefCell<List>,
    warnings: RefCell<List>,
}

#[derive(Default)]
struct List {
    listed: Vec<(Place, String)>,
    /// The findings so far, kept to drop repeats. A group's variable is read once for each host of the group, but a
    /// mistake in it is reported once.
    seen: HashSet<(PathBuf, usize, String)>,
    total: usize,
}

impl List {
    fn add(&mut self, place: &Place, text: String) {
        let key = (place.file.path.clone(), place.line, shortened(text));
        if self.seen.contains(&key) {
            return;
        }
        self.total += 1;
        if self.listed.len() < MAX_LISTED {
            self.listed.push((place.clone(), key.2.clone()));
        }
        // A large file that is no inventory at all must not fill the memory.
        if self.seen.len() < 100 * MAX_LISTED {
            self.seen.insert(key);
        }
    }

    fn in_reading_order(mut self) -> (Vec<(Place, String)>, Option<String>) {
        self.listed.sort_by(|(a, _), (b, _)| (&a.file.path, a.line).cmp(&(&b.file.path, b.line)));
        let unlisted = self.total - self.listed.len();
        (self.listed, (unlisted > 0).then(|| format!("and {unlisted} more")))
    }
}

/// Cuts the middle out of a long message. A message may quote a value of any size, and its end holds the advice.
fn shortened(text: String) -> String {
    const END: usize = 200;
    if text.len() <= 3 * END {
        return text;
    }
    let head = text.get(..text.floor_char_boundary(END)).unwrap_or_default();
    let tail = text.get(text.floor_char_boundary(text.len() - END)..).unwrap_or_default();
    format!("{head}…{tail}")
}

impl Findings {
    pub fn error(&self, place: &Place, text: impl Into<String>) {
        self.errors.borrow_mut().add(place, text.into());
    }

    pub fn warn(&self, place: &Place, text: impl Into<String>) {
        self.warnings.borrow_mut().add(place, text.into());
    }

    /// Returns the value of `result`, or records its error as "LABEL: ERROR" and returns `None`.
    pub fn check<T>(&self, place: &Place, label: &str, result: Result<T, String>) -> Option<T> {
        result.map_err(|why| self.error(place, format!("{label}: {why}"))).ok()
    }

    pub fn has_errors(&self) -> bool {
        self.errors.borrow().total > 0
    }

    pub fn into_warnings(self) -> Vec<String> {
        let (listed, more) = self.warnings.into_inner().in_reading_order();
        listed.iter().map(|(place, text)| format!("{place}: {text}")).chain(more).collect()
    }

    pub fn into_error(self, inventory: &Path) -> Error {
        let errors = self.errors.into_inner();
        let message = format!("{} has {}", inventory.display(), count(errors.total, "error"));
        let mut error = Error::usage(ErrorId::Inventory, message);
        let (listed, more) = errors.in_reading_order();
        for (place, text) in listed {
            error = error.detail(&place, text);
            error.details.extend(place.excerpt().map(|line| (String::new(), format!("| {line}"))));
        }
        error.details.extend(more.map(|more| (String::new(), more)));
        error.help("correct the inventory; `quorate inventory` shows how it is read, and touches no host")
    }
}

/// Returns the candidate of which `word` is most likely a typo, if any is close enough.
pub fn closest_match<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word: String = word.to_lowercase().chars().take(64).collect();
    let scored = candidates.into_iter().map(|name| (strsim::jaro_winkler(&word, &name.to_lowercase()), name));
    scored.filter(|(score, _)| *score > 0.75).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

/// Returns advice on which of the `valid` words to write instead of `word`.
pub fn advice(word: &str, valid: &[&str]) -> String {
    match closest_match(word, valid.iter().copied()) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("use one of {}", valid.join(", ")),
    }
}
