//! Logs which script ran on which host. Input and output are never logged, because they may hold secrets.

use std::{
    fs::File,
    io::Write,
    sync::{Arc, Mutex},
    time::{Instant, SystemTime},
};

use super::script::quote_all;
use crate::{
    mutex::locked,
    report::{self, Report},
};

enum Destination {
    /// Lines are kept in memory until it is known whether the run has a state folder.
    Memory(String),
    File(File),
}

#[derive(Clone)]
pub struct Log {
    destination: Arc<Mutex<Destination>>,
    report: Report,
}

impl Log {
    pub fn new(report: Report) -> Self {
        Self { destination: Arc::new(Mutex::new(Destination::Memory(String::new()))), report }
    }

    pub fn write_to(&self, mut file: File) {
        let mut destination = locked(&self.destination);
        if let Destination::Memory(lines) = &*destination {
            let _ = file.write_all(lines.as_bytes());
        }
        *destination = Destination::File(file);
    }

    pub fn begin(&self, host: &str, name: &str, arguments: &[String]) -> Entry {
        let command = format!("{host} {name} {}", quote_all(arguments));
        let command = report::printable(command.trim_end()).replace('\n', "\\n");
        Entry { log: self.clone(), command, time: SystemTime::now(), began: Instant::now(), status: None }
    }
}

/// One line of the log. The line is written on drop, so that a script whose reply never came is logged too.
pub struct Entry {
    log: Log,
    command: String,
    time: SystemTime,
    began: Instant,
    status: Option<i32>,
}

impl Entry {
    pub fn finish(mut self, status: i32) {
        self.status = Some(status);
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        let outcome = self.status.map_or("no reply".into(), |status| format!("exit {status}"));
        let text = format!("{} ({outcome}, {})", self.command, report::duration(self.began.elapsed()));
        self.log.report.debug(&text);
        let line = format!("{} {text}\n", humantime::format_rfc3339_millis(self.time));
        match &mut *locked(&self.log.destination) {
            Destination::Memory(lines) => lines.push_str(&line),
            // A full disk on the controller must not stop a change half-way.
            Destination::File(file) => drop(file.write_all(line.as_bytes())),
        }
    }
}
