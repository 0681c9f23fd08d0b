//! Shows progress on a terminal, with one live line for the run and one for each host.

use std::time::Duration;

use console::style;
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::{Event, View};

/// With this many lines on screen, a new host replaces the line of a host that is done.
const MAX_LINES: usize = 16;

struct Line {
    subject: Option<String>,
    bar: ProgressBar,
    action: String,
    busy: bool,
}

#[derive(Default)]
pub struct Live {
    screen: MultiProgress,
    lines: Vec<Line>,
}

impl Live {
    fn line(&mut self, subject: Option<&str>) -> Option<&mut Line> {
        if let Some(index) = self.lines.iter().position(|line| line.subject.as_deref() == subject) {
            return self.lines.get_mut(index);
        }
        if subject.is_some() && self.lines.len() >= MAX_LINES {
            let idle = self.lines.iter().position(|line| line.subject.is_some() && !line.busy)?;
            self.screen.remove(&self.lines.remove(idle).bar);
        }
        let bar = ProgressBar::new_spinner();
        let bar = if subject.is_some() { self.screen.add(bar) } else { self.screen.insert(0, bar) };
        bar.enable_steady_tick(Duration::from_millis(100));
        self.lines.push(Line { subject: subject.map(str::to_owned), bar, action: String::new(), busy: true });
        let width = self.lines.iter().filter_map(|line| line.subject.as_ref()).map(String::len).max().unwrap_or(0);
        for line in &self.lines {
            line.bar.set_prefix(line.subject.as_ref().map(|host| format!("{host:width$}  ")).unwrap_or_default());
        }
        self.lines.last_mut()
    }
}

impl View for Live {
    fn show(&mut self, subject: Option<&str>, event: Event, text: &str) {
        let Some(line) = self.line(subject) else { return };
        line.busy = matches!(event, Event::Began | Event::Progressed);
        let mark = match event {
            Event::Began | Event::Progressed => "{spinner:.cyan}".into(),
            Event::Done => style("✓").for_stderr().green().to_string(),
            Event::Failed => style("✗").for_stderr().red().to_string(),
        };
        let indent = if subject.is_some() { "  " } else { "" };
        if let Ok(bar_style) = ProgressStyle::with_template(&format!("{indent}{mark} {{prefix:.bold}}{{wide_msg}}")) {
            line.bar.set_style(bar_style.tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ "));
        }
        if event == Event::Progressed && !line.action.is_empty() {
            line.bar.set_message(format!("{}: {text}", line.action));
        } else {
            line.action = text.into();
            line.bar.set_message(text.to_owned());
        }
    }

    fn clear(&mut self) {
        self.lines.drain(..).for_each(|line| line.bar.finish_and_clear());
    }

    fn suspend(&mut self, write: &mut dyn FnMut()) {
        self.screen.suspend(write);
    }
}
