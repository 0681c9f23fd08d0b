//! Shows progress as plain lines, for logs and pipes.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use super::{Event, View, write_line};

/// A `Progressed` event is printed only if its subject has had no line for this long.
const DETAIL_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Plain {
    last_line: HashMap<Option<String>, Instant>,
}

impl View for Plain {
    fn show(&mut self, subject: Option<&str>, event: Event, text: &str) {
        let key = subject.map(str::to_owned);
        let recent = self.last_line.get(&key).is_some_and(|last| last.elapsed() < DETAIL_INTERVAL);
        let prefix = subject.map(|host| format!("{host}: ")).unwrap_or_default();
        let line = match event {
            Event::Began => format!("{prefix}{text}"),
            Event::Progressed if !recent => format!("{prefix}... {text}"),
            Event::Failed => format!("{prefix}failed to {text}"),
            Event::Progressed | Event::Done => return,
        };
        self.last_line.insert(key, Instant::now());
        write_line(std::io::stderr(), &line);
    }
}
