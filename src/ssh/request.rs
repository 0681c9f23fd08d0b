//! A request to the shell of `shell.sh`, and the line that carries it.

use std::{borrow::Cow, collections::HashMap, time::Duration};

use tokio::fs::File;

use super::{
    Input,
    log::Entry,
    script::{Progress, quote_all},
};

pub struct Request {
    pub name: &'static str,
    /// The text for the function `run`. Without a script, the request calls the function `name` of `shell.sh`.
    pub script: Option<Cow<'static, str>>,
    pub arguments: Vec<String>,
    pub inputs: Vec<Input>,
    pub progress: Option<Progress>,
    pub timeout: Duration,
    /// The file to which stdout is streamed. Without a file, stdout is kept in memory.
    pub sink: Option<File>,
    pub entry: Entry,
}

/// Writes the lines for one shell. A shell reads a line with one system call for each byte, so the text of a script is
/// sent only once, and the shell keeps that text in a variable.
#[derive(Default)]
pub struct Encoder {
    numbers: HashMap<Cow<'static, str>, usize>,
}

impl Encoder {
    pub fn encode(&mut self, request: &Request) -> String {
        let call = match &request.script {
            None => request.name.to_owned(),
            Some(text) => match self.numbers.get(text) {
                Some(number) => format!(r#"run "$script{number}""#),
                None => {
                    let number = self.numbers.len();
                    self.numbers.insert(text.clone(), number);
                    format!(r#"script{number}={}; run "$script{number}""#, quote_program(text))
                }
            },
        };
        format!("{call} {}\n", quote_on_one_line(&request.arguments))
    }
}

/// Quotes a program as one word, without its comments and its indentation.
pub fn quote_program(text: &str) -> String {
    let lines: Vec<&str> = text.lines().map(str::trim_start).filter(|line| !line.starts_with('#')).collect();
    quote_on_one_line(&[lines.join("\n")])
}

/// After quoting, any newline is inside single quotes, where it is replaced by the shell's `$nl`.
pub fn quote_on_one_line(words: &[impl AsRef<str>]) -> String {
    quote_all(words).replace('\n', r#"'"$nl"'"#)
}
