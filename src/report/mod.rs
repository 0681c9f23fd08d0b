//! All output: progress as live or plain lines, results as text or JSON, and prompts. No other module prints.

mod live;
mod plain;
mod prompt;
mod text;

use std::{
    io::{IsTerminal, Write},
    sync::{Arc, Mutex, MutexGuard},
};

use console::style;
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

/// A way to show progress on stderr. The subject is a host, or the cluster as a whole.
trait View: Send {
    fn show(&mut self, subject: Option<&str>, event: Event, text: &str);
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
        Self { inner: Arc::new(Mutex::new(Inner { view, keys: Map::new() })), json, verbose }
    }

    fn inner(&self) -> MutexGuard<'_, Inner> {
        locked(&self.inner)
    }

    /// Says what the run as a whole is doing.
    pub fn phase(&self, text: impl AsRef<str>) {
        self.event(None, Event::Began, text);
    }

    pub fn event(&self, host: Option<&str>, event: Event, text: impl AsRef<str>) {
        self.inner().view.show(host, event, &printable(text.as_ref()).replace('\n', " "));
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
            self.note(text);
        }
    }

    fn print_to_stderr(&self, text: &str) {
        self.inner().view.suspend(&mut || write_line(std::io::stderr(), text));
    }

    /// Prints the result as text on stdout. With `--json` it prints nothing.
    pub fn print(&self, text: impl AsRef<str>) {
        self.print_styled(&printable(text.as_ref()));
    }

    /// Works like `print`, but keeps colour codes. The caller must pass any untrusted text through `printable` first.
    pub fn print_styled(&self, text: &str) {
        if !self.json {
            self.inner().view.clear();
            write_line(std::io::stdout(), text.trim_end_matches('\n'));
        }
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
        self.set("steps", steps.collect::<Vec<_>>());
    }

    /// Ends the run. Prints the error, if any, on stderr, and with `--json` prints the result object on stdout.
    pub fn finish(&self, error: Option<&Error>) {
        let mut inner = self.inner();
        inner.view.clear();
        if let Some(error) = error {
            let mut text = format!("{} {}", style("error:").for_stderr().red().bold(), printable(&error.to_string()));
            if let Some(help) = &error.help {
                text += &format!("\n  {} {}", style("help:").for_stderr().cyan().bold(), printable(help));
            }
            write_line(std::io::stderr(), &text);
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

/// Writes a line and ignores failure, because a closed pipe must not stop a change half-way.
fn write_line(mut stream: impl Write, text: &str) {
    let _ = stream.write_all(format!("{text}\n").as_bytes());
}
