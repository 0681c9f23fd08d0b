//! Shows progress on a terminal. Work in progress has a live line, and finished work stays on screen with its time.

use std::time::{Duration, Instant};

use console::{Term, style};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};

use super::{Event, Transfer, View, duration, wrap::wrap, write_line};

/// Further steps of a stage get no live line, and are shown only when they end.
const MAX_LIVE_LINES: usize = 16;
const SPINNER: &str = "{spinner:.cyan} {prefix:.bold}{wide_msg}";
const BAR: &str = "{spinner:.cyan} {prefix:.bold}{wide_msg} [{bar:16.cyan}] {decimal_bytes} of {decimal_total_bytes}";

struct Work {
    subject: Option<String>,
    action: String,
    began: Instant,
    line: ProgressBar,
}

#[derive(Default)]
pub struct Live {
    screen: MultiProgress,
    /// What the run as a whole does while no step runs.
    phase: Option<Work>,
    steps: Vec<Work>,
}

impl Live {
    fn begin(&mut self, subject: Option<&str>, action: &str) -> Work {
        if let Some(phase) = self.phase.take() {
            self.end(phase, Event::Done);
        }
        let line = match self.steps.len() < MAX_LIVE_LINES {
            true => self.screen.add(ProgressBar::no_length()),
            false => ProgressBar::hidden(),
        };
        line.set_prefix(subject.map(|host| format!("{host}  ")).unwrap_or_default());
        draw(&line, SPINNER, action.into());
        if !line.is_hidden() {
            line.enable_steady_tick(Duration::from_millis(100));
        }
        Work { subject: subject.map(str::to_owned), action: action.into(), began: Instant::now(), line }
    }

    fn end(&self, Work { subject, action, began, line }: Work, event: Event) {
        line.finish_and_clear();
        self.screen.remove(&line);
        let mark = if event == Event::Done { style("✓").green() } else { style("✗").red() }.for_stderr();
        let host = subject.map(|host| format!("{}  ", style(host).for_stderr().bold())).unwrap_or_default();
        let time = style(format!("({})", duration(began.elapsed()).replace(' ', "\u{a0}"))).for_stderr().dim();
        let text = wrap(&format!("{mark} {host}{action} {time}"), Term::stderr().size().1.into());
        self.screen.suspend(|| write_line(std::io::stderr(), &text));
    }

    /// Returns the work to which a detail about `subject` belongs.
    fn work_of(&self, subject: Option<&str>) -> Option<&Work> {
        let own = self.steps.iter().rfind(|step| step.subject.as_deref() == subject);
        own.or(self.phase.as_ref()).or(self.steps.first().filter(|_| self.steps.len() == 1))
    }
}

fn draw(line: &ProgressBar, template: &str, message: String) {
    if let Ok(style) = ProgressStyle::with_template(template) {
        line.set_style(style.tick_chars("⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏ ").progress_chars("=> "));
    }
    line.set_message(message);
}

impl View for Live {
    fn phase(&mut self, text: &str) {
        self.phase = Some(self.begin(None, text));
    }

    fn show(&mut self, subject: Option<&str>, event: Event, text: &str) {
        match event {
            Event::Began => {
                let step = self.begin(subject, text);
                self.steps.push(step);
            }
            // The detail goes first, because a narrow terminal cuts off the end of the line.
            Event::Progressed => match self.work_of(subject) {
                Some(work) => draw(&work.line, SPINNER, format!("{text} ({})", work.action)),
                None => self.phase(text),
            },
            Event::Done | Event::Failed => {
                let is_it = |step: &Work| step.subject.as_deref() == subject && step.action == text;
                if let Some(step) = self.steps.iter().position(is_it).map(|index| self.steps.remove(index)) {
                    self.end(step, event);
                }
            }
        }
    }

    fn transfer(&mut self, subject: Option<&str>, Transfer { what, done, total }: Transfer) {
        if self.steps.is_empty() && self.phase.as_ref().is_none_or(|phase| phase.action != what) {
            self.phase(what);
        }
        let Some(work) = self.work_of(subject) else { return };
        work.line.set_position(done);
        match total.filter(|total| done < *total) {
            Some(total) => {
                work.line.set_length(total);
                draw(&work.line, BAR, work.action.clone());
            }
            None if total.is_none() => draw(&work.line, SPINNER, Transfer { what, done, total }.to_string()),
            None => draw(&work.line, SPINNER, work.action.clone()),
        }
    }

    fn clear(&mut self) {
        for work in self.steps.drain(..).chain(self.phase.take()) {
            work.line.finish_and_clear();
            self.screen.remove(&work.line);
        }
    }

    fn suspend(&mut self, write: &mut dyn FnMut()) {
        self.screen.suspend(write);
    }
}
