//! Reads Ansible's INI format.

use std::sync::Arc;

use super::{
    groups::{GroupId, Groups, UNGROUPED},
    literal,
};
use crate::inventory::{
    file::{File, Place},
    findings::{Findings, advice},
    node::{Entry, Node},
};

#[derive(Clone, Copy)]
enum Section {
    Hosts(GroupId),
    Children(GroupId),
    Vars(GroupId),
    /// A section whose header is malformed. The header is reported, and the section's lines are skipped.
    Broken,
}

/// Adds the file's hosts and groups to `groups`. Returns `None` if a size limit is exceeded.
pub fn read(file: &Arc<File>, groups: &mut Groups, findings: &Findings) -> Option<()> {
    let mut section = Section::Hosts(UNGROUPED);
    for (index, line) in file.text.lines().map(str::trim).enumerate() {
        if line.is_empty() || line.starts_with(['#', ';']) {
            continue;
        }
        let place = file.at(index + 1);
        let outcome = match section {
            _ if is_header(line) => {
                let header = header(line, groups, &place);
                section = header.clone().unwrap_or(Section::Broken);
                header.map(drop)
            }
            Section::Hosts(group) => match host_line(line, &place) {
                Ok(HostLine { pattern, vars, commented_ip }) => {
                    for host in groups.add_hosts(group, &pattern, &vars, &place, findings)? {
                        if let Some(ip) = commented_ip {
                            groups.hosts[host].commented_ip = Some((ip.into(), place.clone()));
                        }
                    }
                    Ok(())
                }
                Err(why) => Err(why),
            },
            Section::Children(parent) => group_name(without_comment(line)).map(|name| {
                let child = groups.find_or_add_group(name, &place);
                groups.add_child(parent, child);
            }),
            Section::Vars(group) => variable(line, &place).map(|entry| groups.groups[group].vars.set_inline(&[entry])),
            Section::Broken => Ok(()),
        };
        outcome.unwrap_or_else(|why| findings.error(&place, why));
    }
    Some(())
}

fn without_comment(line: &str) -> &str {
    line.split(['#', ';']).next().unwrap_or_default().trim_end()
}

/// Tells a section header from a host that also starts with `[`, such as `[2001:db8::2]:2222` or `[a:c].example.com`.
fn is_header(line: &str) -> bool {
    line.starts_with('[')
        && without_comment(line).split_once(']').is_none_or(|(name, rest)| rest.is_empty() || !name.contains(':'))
}

fn header(line: &str, groups: &mut Groups, place: &Place) -> Result<Section, String> {
    let inner = without_comment(line).strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    let inner = inner.ok_or("a section's header is `[name]`, alone on its line")?;
    let (name, kind) = inner.split_once(':').unwrap_or((inner, "hosts"));
    let name = group_name(name)?;
    match kind {
        "hosts" => Ok(Section::Hosts(groups.declare(name, place))),
        "children" => Ok(Section::Children(groups.declare(name, place))),
        "vars" => Ok(Section::Vars(groups.find_or_add_group(name, place))),
        _ => Err(format!("{kind:?} is not a kind of section: {}", advice(kind, &["children", "vars"]))),
    }
}

fn group_name(name: &str) -> Result<&str, String> {
    if name.is_empty() || name.contains(|c: char| c.is_whitespace() || ":]=".contains(c)) {
        return Err("expected a group's name, without spaces, `:` or `=`".into());
    }
    Ok(name)
}

struct HostLine<'a> {
    pattern: String,
    vars: Vec<Entry>,
    commented_ip: Option<&'a str>,
}

/// Parses a host's line. No error quotes a malformed word, because the word may be part of a password.
fn host_line<'a>(line: &'a str, place: &Place) -> Result<HostLine<'a>, String> {
    let (words, comment) = literal::split(line)?;
    if words.iter().any(|word| word.split('=').next().is_some_and(|name| name.contains('\u{a0}')))
        || words.iter().any(|word| word.split_once('\u{a0}').is_some_and(|(_, rest)| rest.contains('=')))
    {
        return Err("this line has a no-break space: use a plain one".into());
    }
    let mut words = words.into_iter();
    let pattern = words.next().unwrap_or_default();
    if pattern.contains('=') {
        return Err("expected a host's name first: variables for a whole group go under [GROUP:vars]".into());
    }
    if pattern.ends_with(':') && !pattern.ends_with("::") {
        return Err("a host's name cannot end in `:`; YAML and INI do not mix in one file".into());
    }
    let assignment = |word: String| match word.split_once('=') {
        Some((key, value)) if !key.is_empty() => Ok(entry(key, value, place)),
        _ if word.starts_with(';') => Err("a comment after a host starts with `#`, not `;`"),
        _ => Err("expected key=value after the host: put no spaces around `=`, and quote a value that has any"),
    };
    let vars = words.map(assignment).collect::<Result<_, _>>()?;
    Ok(HostLine {
        pattern,
        vars,
        commented_ip: comment.split([' ', '\t', '#']).find_map(|word| word.strip_prefix("ip=")),
    })
}

fn variable(line: &str, place: &Place) -> Result<Entry, String> {
    let (key, value) = line.split_once('=').ok_or("expected key=value in a :vars section")?;
    Ok(entry(key.trim(), value.trim(), place))
}

fn entry(key: &str, value: &str, place: &Place) -> Entry {
    Entry { key: key.into(), node: Node { value: literal::value(value), place: place.clone() } }
}
