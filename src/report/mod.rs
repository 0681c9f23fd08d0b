//! All output: progress as live or plain lines, results as text or JSON, and prompts. No other module prints.

mod interrupt;
mod live;
mod plain;
mod prompt;
mod text;
mod wrap;

use std::{
    fmt,
    io::{IsTerminal, Write},
    sync::{Arc, Mutex, MutexGuard},
};

use console::{Term, measure_text_width, style};
use serde_json::{Map, Value, json};
pub use text::{bytes, count, duration, list, list_is_or_are, printable, table};

use crate::{error::Error, mutex::locked};

/// The state of a piece of work, as shown in the progress output.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Began,
    /// A detail of work in progress, which the next detail replaces.
    Progressed,
    Done,
    Failed,
}

/// An upload or a download that is under way. Sizes are in bytes.
#[derive(Debug, Clone, Copy)]
pub struct Transfer<'a> {
    pub what: &'a str,
    pub done: u64,
    pub total: Option<u64>,
}

impl fmt::Display for Transfer<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.what, bytes(self.done))?;
        self.total.map_or(Ok(()), |total| write!(f, " of {}", bytes(total)))
    }
}

/// A way to show progress on stderr. The subject is a host, or the cluster as a whole.
trait View: Send {
    fn show(&mut self, subject: Option<&str>, event: Event, text: &str);
    fn phase(&mut self, text: &str) {
        self.show(None, Event::Began, text);
    }
    fn transfer(&mut self, subject: Option<&str>, transfer: Transfer) {
        self.show(subject, Event::Progressed, &transfer.to_string());
    }
    /// Removes the live lines from the screen, so that other output can follow.
    fn clear(&mut self) {}
    /// Hides the live lines while `write` runs, and then shows them again.
    fn suspend(&mut self, write: &mut dyn FnMut()) {
        write();
    }
}

struct Inner {
    view: Box<dyn View>,
    /// The keys of the JSON result so far.
    keys: Map<String, Value>,
    standing: interrupt::Standing,
    /// The exit code of a run that ends without an error.
    exit_code: u8,
    would_change: bool,
}

/// The handle through which a run prints everything. Clones are cheap and share one output.
#[derive(Clone)]
pub struct Report {
    inner: Arc<Mutex<Inner>>,
    json: bool,
    verbose: bool,
}

impl Report {
    pub fn new(json: bool, verbose: bool) -> Self {
        if std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty()) {
            console::set_colors_enabled(false);
            console::set_colors_enabled_stderr(false);
        }
        let can_animate =
            std::io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let view: Box<dyn View> =
            if can_animate && !verbose { Box::new(live::Live::default()) } else { Box::new(plain::Plain::default()) };
        let inner = Inner { view, keys: Map::new(), standing: Default::default(), exit_code: 0, would_change: false };
        Self { inner: Arc::new(Mutex::new(inner)), json, verbose }
    }

    pub fn is_verbose(&self) -> bool {
        self.verbose
    }

    fn inner(&self) -> MutexGuard<'_, Inner> {
        locked(&self.inner)
    }

    /// Says what the run as a whole is doing.
    pub fn phase(&self, text: impl AsRef<str>) {
        self.inner().view.phase(&one_line(text.as_ref()));
    }

    pub fn event(&self, host: Option<&str>, event: Event, text: impl AsRef<str>) {
        let (mut inner, text) = (self.inner(), one_line(text.as_ref()));
        inner.standing.note(host, event, &text);
        inner.view.show(host, event, &text);
    }

    pub fn transfer(&self, host: Option<&str>, transfer: Transfer) {
        self.inner().view.transfer(host, Transfer { what: &one_line(transfer.what), ..transfer });
    }

    pub fn warn(&self, text: impl AsRef<str>) {
        self.print_to_stderr(&format!(
            "{} {}",
            style("warning:").for_stderr().yellow().bold(),
            printable(text.as_ref())
        ));
    }

    /// Prints a remark on stderr that is not part of the result.
    pub fn note(&self, text: impl AsRef<str>) {
        self.print_to_stderr(&printable(text.as_ref()));
    }

    /// Prints a remark on stderr, but only with `-v`.
    pub fn debug(&self, text: impl AsRef<str>) {
        if self.verbose {
            self.inner().view.suspend(&mut || write_line(std::io::stderr(), &printable(text.as_ref())));
        }
    }

    fn print_to_stderr(&self, text: &str) {
        self.inner().view.suspend(&mut || write_line(std::io::stderr(), &fit(&Term::stderr(), text)));
    }

    /// Prints the result as text on stdout. With `--json` it prints nothing.
    pub fn print(&self, text: impl AsRef<str>) {
        self.print_styled(&printable(text.as_ref()));
    }

    /// Works like `print`, but keeps colour codes. The caller must pass any untrusted text through `printable` first.
    pub fn print_styled(&self, text: &str) {
        self.print_to_stdout(&fit(&Term::stdout(), text));
    }

    /// Works like `print`, but never breaks a line, for text that is to be copied or read by a program.
    pub fn print_verbatim(&self, text: impl AsRef<str>) {
        self.print_to_stdout(&printable(text.as_ref()));
    }

    fn print_to_stdout(&self, text: &str) {
        if !self.json {
            self.inner().view.clear();
            write_line(std::io::stdout(), text.trim_end_matches('\n'));
        }
    }

    /// Formats a table for stdout. On a terminal, the `optional` columns go one after another until the rest fits.
    pub fn table(&self, rows: &[Vec<String>], optional: &[usize]) -> String {
        let without = |dropped: &[usize]| {
            let kept = |row: &Vec<String>| {
                let cells = row.iter().enumerate().filter(|(column, _)| !dropped.contains(column));
                cells.map(|(_, cell)| cell.clone()).collect()
            };
            table(&rows.iter().map(kept).collect::<Vec<_>>())
        };
        let width = width_of(&Term::stdout()).unwrap_or(usize::MAX);
        let fits = |text: &String| text.lines().all(|line| measure_text_width(line) <= width);
        (0..optional.len()).map(|count| without(&optional[..count])).find(fits).unwrap_or_else(|| without(optional))
    }

    /// Sets the code with which the process exits if the run has no error.
    pub fn set_exit_code(&self, code: u8) {
        self.inner().exit_code = code;
    }

    /// Sets a key of the JSON result, which is printed whether the run succeeds or fails.
    pub fn set(&self, key: &str, value: impl serde::Serialize) {
        self.inner().keys.insert(key.into(), serde_json::to_value(value).unwrap_or(Value::Null));
    }

    /// Starts the JSON result of a command that can change something, with `changed` false and no steps.
    pub fn set_unchanged(&self) {
        self.set("changed", false);
        self.set_steps([]);
    }

    pub fn set_changed(&self) {
        self.set("changed", true);
    }

    /// Sets the plan in the JSON result. Each step has its host, if any, and a description.
    pub fn set_steps<'a>(&self, steps: impl IntoIterator<Item = (Option<&'a str>, String)>) {
        let steps = steps.into_iter().map(|(host, action)| json!({"host": host, "action": action}));
        let steps: Vec<Value> = steps.collect();
        self.inner().standing.planned = steps.len();
        self.inner().would_change = !steps.is_empty();
        self.set("steps", steps);
    }

    /// Notes that the steps that were set last only wait or check.
    pub fn set_nothing_would_change(&self) {
        self.inner().would_change = false;
    }

    pub fn would_change(&self) -> bool {
        self.inner().would_change
    }

    /// Ends the run. Prints the error, if any, on stderr, and with `--json` prints the result object on stdout.
    /// Returns the exit code.
    pub fn finish(&self, error: Option<&Error>) -> u8 {
        let mut inner = self.inner();
        self.finish_locked(&mut inner, error);
        error.map_or(inner.exit_code, |error| error.exit as u8)
    }

    fn finish_locked(&self, inner: &mut Inner, error: Option<&Error>) {
        inner.view.clear();
        if let Some(error) = error {
            let mut text = format!("{} {}", style("error:").for_stderr().red().bold(), printable(&error.to_string()));
            if let Some(help) = &error.help {
                text += &format!("\n  {} {}", style("help:").for_stderr().cyan().bold(), printable(help));
            }
            write_line(std::io::stderr(), &fit(&Term::stderr(), &text));
        }
        if self.json {
            let mut object = Map::from_iter([("format".into(), json!(1)), ("ok".into(), json!(error.is_none()))]);
            object.append(&mut inner.keys);
            if let Some(error) = error {
                object
                    .insert("error".into(), json!({"id": error.id, "message": error.to_string(), "help": error.help}));
            }
            write_line(std::io::stdout(), &format!("{:#}", Value::Object(object)));
        }
    }
}

fn one_line(text: &str) -> String {
    printable(text).replace('\n', " ")
}

fn width_of(stream: &Term) -> Option<usize> {
    stream.size_checked().filter(|_| stream.is_term()).map(|(_, columns)| columns.into())
}

/// Wraps text for a terminal. A pipe or a log gets whole lines.
fn fit(stream: &Term, text: &str) -> String {
    width_of(stream).map_or_else(|| text.into(), |width| wrap::wrap(text, width))
}

/// Writes a line and ignores failure, because a closed pipe must not stop a change half-way.
fn write_line(mut stream: impl Write, text: &str) {
    let _ = stream.write_all(format!("{text}\n").as_bytes());
}
