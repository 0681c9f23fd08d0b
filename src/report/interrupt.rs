//! Ends the run at Ctrl-C, and says where things stand.

use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use signal_hook::{consts::SIGINT, low_level::emulate_default_handler};
use tokio::signal::unix::{SignalKind, signal};

use super::{Event, Report, count};
use crate::error::{Error, ErrorId, Exit};

/// How far the run has come.
#[derive(Default)]
pub struct Standing {
    pub planned: usize,
    done: usize,
    /// The host and the action of each step that has begun and not ended.
    running: Vec<(String, String)>,
    /// True while another program has the terminal, and decides for itself what Ctrl-C means.
    pub has_child: bool,
    /// How to go on, for a command that would repeat its finished steps if it were run again as it is.
    advice: Option<&'static str>,
}

impl Standing {
    pub fn note(&mut self, host: Option<&str>, event: Event, action: &str) {
        let step = (host.unwrap_or("cluster").to_owned(), action.to_owned());
        match event {
            Event::Began => self.running.push(step),
            Event::Progressed => {}
            Event::Done | Event::Failed => {
                self.done += usize::from(event == Event::Done);
                self.running.retain(|running| *running != step);
            }
        }
    }

    fn to_error(&self) -> Error {
        let interrupted = |message: String| Error::new(Exit::Interrupted, ErrorId::Interrupted, message);
        if self.done == 0 && self.running.is_empty() {
            return interrupted("interrupted before the first step, so nothing has changed".into());
        }
        let message = format!("interrupted after {} of {}", self.done, count(self.planned.max(self.done), "step"));
        let details = self.running.iter().map(|(host, action)| (host.clone(), format!("had begun to {action}")));
        Error { details: details.collect(), ..interrupted(message) }.help(format!(
            "{}; `quorate status` shows how the cluster is now",
            self.advice.unwrap_or("run the same command again, which goes on from what it finds on the hosts")
        ))
    }
}

impl Report {
    /// Starts a task that ends the process at Ctrl-C. Stopping at once is safe, because every run may be killed.
    pub fn exit_on_interrupt(&self) {
        let Ok(mut interrupts) = signal(SignalKind::interrupt()) else { return };
        // A prompt for a password turns the terminal's echo off.
        let (report, terminal) = (self.clone(), tcgetattr(std::io::stdin()).ok());
        tokio::spawn(async move {
            while interrupts.recv().await.is_some() {
                let mut inner = report.inner();
                if inner.standing.has_child {
                    continue;
                }
                if let Some(settings) = &terminal {
                    let _ = tcsetattr(std::io::stdin(), OptionalActions::Now, settings);
                    inner.view.suspend(&mut || super::write_line(std::io::stderr(), ""));
                }
                let error = inner.standing.to_error();
                // The lock is kept, so that no other output follows.
                report.finish_locked(&mut inner, Some(&error));
                // A shell ends its script only if the program has died of the signal.
                let _ = emulate_default_handler(SIGINT);
                std::process::exit(error.exit as i32);
            }
        });
    }

    pub fn set_advice_after_interrupt(&self, advice: &'static str) {
        self.inner().standing.advice = Some(advice);
    }

    pub fn leave_interrupts_to_child(&self) {
        let mut inner = self.inner();
        inner.view.clear();
        inner.standing.has_child = true;
    }
}
