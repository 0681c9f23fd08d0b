//! Questions to the operator. Each gives `None` where there is no terminal to ask on.

use std::io::{IsTerminal, Write};

use super::{Report, printable};
use crate::secret::Secret;

impl Report {
    pub fn can_ask(&self) -> bool {
        std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
    }

    /// Only `y` or `yes` agrees.
    pub fn confirm(&self, question: &str) -> Option<bool> {
        let answer = self.ask(&format!("{question} [y/N] "), || {
            let mut answer = String::new();
            std::io::stdin().read_line(&mut answer).ok().map(|_| answer)
        })?;
        Some(matches!(answer.trim().to_lowercase().as_str(), "y" | "yes"))
    }

    pub fn ask_secret(&self, prompt: &str) -> Option<Secret> {
        self.ask(prompt, || console::Term::stderr().read_secure_line().ok()).map(Secret::new)
    }

    /// Blocks this task only: the connections' own tasks keep the locks alive meanwhile.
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
