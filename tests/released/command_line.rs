//! The commands, arguments and flags in `commands.txt`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use super::list;
use crate::lab::{QUORATE, Run};

/// The words after `quorate`, such as `["member", "add"]`.
type Subcommand = Vec<String>;

#[test]
fn the_commands_and_flags_are_those_of_the_list() {
    list::assert_matches("commands.txt", &describe(QUORATE.as_ref()));
}

/// The command line of `program`, as lines of `commands.txt`.
pub fn describe(program: &Path) -> BTreeSet<String> {
    let mut commands = from_completions(program);
    for (subcommand, facts) in &mut commands {
        facts.extend(from_help(program, subcommand));
    }
    let is_global = |fact: &&String| commands.values().all(|facts| facts.contains(*fact));
    let mut lines: BTreeSet<_> =
        commands.values().flatten().filter(is_global).map(|fact| format!("every command: {fact}")).collect();
    for (subcommand, facts) in &commands {
        let name = format!("quorate {}", subcommand.join(" ")).trim_end().to_owned();
        lines.extend(facts.iter().filter(|fact| !is_global(fact)).map(|fact| format!("{name}: {fact}")));
        lines.insert(name);
    }
    lines
}

/// The flags of each command. Unlike the help, fish's completions include the hidden commands and flags.
fn from_completions(program: &Path) -> BTreeMap<Subcommand, BTreeSet<String>> {
    let script = Run::of(Command::new(program).args(["completions", "fish"])).success().stdout;
    let mut commands = BTreeMap::<_, BTreeSet<_>>::new();
    for line in script.lines().filter_map(|line| line.strip_prefix("complete -c quorate -n \"")) {
        let (condition, options) = line.split_once('"').unwrap();
        // The description, after `-d`, is prose.
        let options: Vec<&str> = options.split(" -d ").next().unwrap().split(' ').collect();
        let value_of = |option| options.iter().skip_while(|word| **word != option).nth(1);
        let Some(long) = value_of("-l") else { continue };
        let entered = condition.split("; and ").filter(|test| !test.starts_with("not "));
        let facts =
            commands.entry(entered.filter_map(|test| Some(test.split_once(' ')?.1.into())).collect()).or_default();
        facts.insert(if line.ends_with(" -r") || line.contains(" -r -") {
            format!("--{long} VALUE")
        } else {
            format!("--{long}")
        });
        facts.extend(value_of("-s").map(|short| format!("--{long} is also -{short}")));
    }
    commands
}

/// The positional arguments and the defaults. A default of several words is a description, and not a value.
fn from_help(program: &Path, subcommand: &[String]) -> Vec<String> {
    let help = Run::of(Command::new(program).args(subcommand).arg("-h").env("COLUMNS", "1000")).success().stdout;
    let arguments = help.lines().skip_while(|line| *line != "Arguments:").skip(1).take_while(|line| !line.is_empty());
    let mut facts = Vec::new();
    for (position, name) in (1..).zip(arguments.filter_map(|line| line.split_whitespace().next())) {
        facts.push(format!("argument {position}"));
        facts.extend(name.starts_with('[').then(|| format!("argument {position} is optional")));
        facts.extend(name.ends_with("...").then(|| format!("argument {position} may be repeated")));
    }
    let mut flag = "";
    for line in help.lines().map(str::trim) {
        if line.starts_with('-') {
            flag = line.split(' ').find(|word| word.starts_with("--")).unwrap_or(flag);
        }
        let default = line.split_once("[default: ").and_then(|(_, rest)| rest.split_once(']')).map(|(value, _)| value);
        facts.extend(default.filter(|value| !value.contains(' ')).map(|value| format!("{flag} defaults to {value}")));
    }
    facts
}
