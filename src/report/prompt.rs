//! Asks the operator questions. An answer is `None` if there is no terminal to ask on.

use std::io::{IsTerminal, Write};

use super::{Report, printable};
use crate::{
    error::{Error, ErrorId, Result},
    secret::Secret,
};

impl Report {
    pub fn can_ask(&self) -> bool {
        std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
    }

    /// Asks a yes-or-no question. Only `y` or `yes` counts as agreement.
    pub fn confirm(&self, question: &str) -> Option<bool> {
        let answer = self.ask(&format!("{question} [y/N] "), || {
            let mut answer = String::new();
            std::io::stdin().read_line(&mut answer).ok().map(|_| answer)
        })?;
        Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }

    /// Asks whether to carry out the plan that has just been shown, unless the operator has said `yes` in advance.
    pub fn require_consent(&self, yes: bool) -> Result<()> {
        let message = match yes.then_some(true).or_else(|| self.confirm("Go ahead?")) {
            Some(true) => return Ok(()),
            Some(false) => "the plan was declined",
            None => "this plan needs your consent, and there is no terminal to ask on",
        };
        Err(Error::refused(ErrorId::NotConfirmed, message)
            .help("run the command again with --yes to agree to this plan"))
    }

    pub fn ask_secret(&self, prompt: &str) -> Option<Secret> {
        self.ask(prompt, || console::Term::stderr().read_secure_line().ok()).map(Secret::new)
    }

    /// Prints `prompt` and reads the answer. Only this task blocks, so the tasks of the SSH connections keep the hosts'
    /// locks alive meanwhile.
    fn ask(&self, prompt: &str, read: impl Fn() -> Option<String>) -> Option<String> {
        if !self.can_ask() {
            return None;
        }
        tokio::task::block_in_place(|| {
            self.inner().view.clear();
            let _ = std::io::stderr().write_all(printable(prompt).as_bytes());
            read()
        })
    }
}
