//! Fits text to the width of a terminal.

use console::measure_text_width;
use textwrap::{Options, WordSplitter};

/// This stands in for each space at which no line may end.
const NO_BREAK: &str = "\u{a0}";

/// Breaks long lines between words. A command in backticks stays on one line, so that it can be copied.
pub fn wrap(text: &str, width: usize) -> String {
    let lines = text.split('\n').map(|line| {
        let indent = " ".repeat(hanging_indent(line, width));
        let options = Options::new(width)
            .subsequent_indent(&indent)
            .break_words(false)
            .word_splitter(WordSplitter::NoHyphenation);
        textwrap::fill(&bind_commands(line), options)
    });
    lines.collect::<Vec<_>>().join("\n").replace(NO_BREAK, " ")
}

/// A row of a table goes on below its last column, and any other line a little to the right of its start.
fn hanging_indent(line: &str, width: usize) -> usize {
    let margin = line.len() - line.trim_start_matches(' ').len();
    let columns = line.rmatch_indices("  ").filter(|(at, _)| *at > margin && !line[at + 2..].starts_with(' '));
    columns.map(|(at, _)| measure_text_width(&line[..at + 2])).find(|column| *column <= width / 2).unwrap_or(margin + 2)
}

fn bind_commands(line: &str) -> String {
    let parts: Vec<&str> = line.split('`').collect();
    let is_command = |index: usize| index % 2 == 1 && index + 1 < parts.len();
    let bound =
        |(index, part): (usize, &&str)| if is_command(index) { part.replace(' ', NO_BREAK) } else { (*part).into() };
    parts.iter().enumerate().map(bound).collect::<Vec<_>>().join("`")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_break_between_words_and_never_within_a_command() {
        assert_eq!(wrap("short\n\n  line", 20), "short\n\n  line");
        assert_eq!(
            wrap("  help: first run `quorate member add b` on /a-long/path", 30),
            "  help: first run\n    `quorate member add b` on\n    /a-long/path"
        );
        assert_eq!(
            wrap("  node1  write the config, and restart etcd", 30),
            "  node1  write the config, and\n         restart etcd"
        );
        assert_eq!(wrap("one ` is no command at all", 14), "one ` is no\n  command at\n  all");
    }
}
