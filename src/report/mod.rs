//! Events to live lines, plain lines or JSON. Nothing else prints.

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
pub use text::{bytes, count, duration, list, printable, table};

use crate::{error::Error, mutex::locked};

/// What became of a piece of work.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Event {
    Began,
    /// A passing detail, which the next one replaces.
    Progressed,
    Done,
    Failed,
}

/// A way to show progress on stderr. The subject is a host, or the cluster as a whole.
trait View: Send {
    fn show(&mut self, subject: Option<&str>, event: Event, text: &str);
    /// Takes what is live off the screen, so that other output can follow.
    fn clear(&mut self) {}
    /// Runs `write` with nothing live on the screen, and then goes on.
    fn suspend(&mut self, write: &mut dyn FnMut()) {
        write();
    }
}

struct Inner {
    view: Box<dyn View>,
    /// The keys of the JSON result so far.
    keys: Map<String, Value>,
}

/// The run's one voice. Cheap to clone.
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
        let capable = std::io::stderr().is_terminal() && std::env::var_os("TERM").is_some_and(|term| term != "dumb");
        let view: Box<dyn View> =
            if capable && !verbose { Box::new(live::Live::default()) } else { Box::new(plain::Plain::default()) };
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
        self.aside(&format!("{} {}", style("warning:").for_stderr().yellow().bold(), printable(text.as_ref())));
    }

    /// Something to know that is not the result.
    pub fn note(&self, text: impl AsRef<str>) {
        self.aside(&printable(text.as_ref()));
    }

    /// Shown with `-v`.
    pub fn debug(&self, text: impl AsRef<str>) {
        if self.verbose {
            self.note(text);
        }
    }

    fn aside(&self, text: &str) {
        self.inner().view.suspend(&mut || write_line(std::io::stderr(), text));
    }

    /// Prints the result for people. With `--json` it prints nothing.
    pub fn print(&self, text: impl AsRef<str>) {
        self.print_styled(&printable(text.as_ref()));
    }

    /// As `print`, for text with colours, whose foreign parts have been through `printable`.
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

    /// Begins the result of a command that can change something.
    pub fn set_unchanged(&self) {
        self.set("changed", false);
        self.set_steps([]);
    }

    pub fn set_changed(&self) {
        self.set("changed", true);
    }

    /// The plan: each step's host, where it has one, and what it does.
    pub fn set_steps<'a>(&self, steps: impl IntoIterator<Item = (Option<&'a str>, String)>) {
        let steps = steps.into_iter().map(|(host, action)| json!({"host": host, "action": action}));
        self.set("steps", steps.collect::<Vec<_>>());
    }

    /// Ends the run: the error on stderr, and with `--json` the one object on stdout.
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

/// A closed pipe must not stop a change half-way, so a failed write is dropped.
fn write_line(mut stream: impl Write, text: &str) {
    let _ = stream.write_all(format!("{text}\n").as_bytes());
}
