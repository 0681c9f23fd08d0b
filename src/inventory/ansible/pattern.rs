//! Expands Ansible's host patterns. A pattern is a name with ranges such as `[01:12]` or `[a:f:2]`, and an optional
//! port.

use crate::inventory::limits;

const LETTERS: &str = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";

#[derive(Debug, thiserror::Error)]
pub enum PatternError {
    #[error("{}", limits::too_many_hosts())]
    TooManyHosts,
    #[error("{0}")]
    Malformed(String),
}

/// Returns the names that `pattern` stands for, and its port. A range that runs backwards yields no names.
pub fn expand(pattern: &str) -> Result<(Vec<String>, Option<&str>), PatternError> {
    if pattern.len() > 300 {
        return Err(PatternError::Malformed("this is too long for a host's name".into()));
    }
    let (mut rest, port) = split_port(pattern);
    let mut names = vec![String::new()];
    while let Some((head, tail)) = rest.split_once('[') {
        let (range, tail) = tail
            .split_once(']')
            .ok_or_else(|| PatternError::Malformed("a `[` in a host's name has no closing `]`".into()))?;
        let values = range_values(range)?;
        if names.len() * values.len() > limits::HOSTS {
            return Err(PatternError::TooManyHosts);
        }
        names = names.iter().flat_map(|name| values.iter().map(move |value| format!("{name}{head}{value}"))).collect();
        rest = tail;
    }
    names.iter_mut().for_each(|name| name.push_str(rest));
    Ok((names, port))
}

/// Splits the port off a pattern. A colon inside an IPv6 address or a range does not start a port.
fn split_port(pattern: &str) -> (&str, Option<&str>) {
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|byte| byte.is_ascii_digit());
    let Some((host, port)) = pattern.rsplit_once(':').filter(|(_, port)| is_port(port)) else { return (pattern, None) };
    let bracketed = host.strip_prefix('[').and_then(|inner| inner.strip_suffix(']'));
    match bracketed {
        Some(inner) if !inner.split('[').next().unwrap_or_default().contains(']') => (inner, Some(port)),
        _ if host.split(['[', ']']).step_by(2).any(|outside| outside.contains(':')) => (pattern, None),
        _ => (host, Some(port)),
    }
}

fn range_values(range: &str) -> Result<Vec<String>, PatternError> {
    let bad = || {
        let examples = "[1:9], [01:12] or [a:f], with a step as in [1:9:2]";
        PatternError::Malformed(format!("[{range}] is not a range: write it like {examples}"))
    };
    let (first, last, step) = match *range.split(':').collect::<Vec<_>>() {
        [first, last] => (first, last, 1),
        [first, last, step] => (first, last, step.parse().ok().filter(|&step| step > 0).ok_or_else(bad)?),
        _ => return Err(bad()),
    };
    let letter = |text: &str| LETTERS.find(text).filter(|_| text.len() == 1);
    if let (Some(first), Some(last)) = (letter(first), letter(last)) {
        return Ok(LETTERS.chars().take(last + 1).skip(first).step_by(step).map(String::from).collect());
    }
    let width = if first.len() > 1 && first.starts_with('0') { first.len() } else { 0 };
    if width > 0 && width != last.len() {
        let message = format!("both ends of the padded range [{range}] must have the same number of digits");
        return Err(PatternError::Malformed(message));
    }
    let number = |text: &str| text.parse::<u128>().map_err(|_| bad());
    let (first, last) = (if first.is_empty() { 0 } else { number(first)? }, number(last)?);
    if last.saturating_sub(first) / step as u128 >= limits::HOSTS as u128 {
        return Err(PatternError::TooManyHosts);
    }
    Ok((first..=last).step_by(step).map(|number| format!("{number:0width$}")).collect())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn names(pattern: &str) -> String {
        expand(pattern).unwrap().0.join(" ")
    }

    #[test]
    fn ranges_pad_step_and_multiply() {
        assert_eq!(names("r[08:10]"), "r08 r09 r10");
        assert_eq!(names("[a:e:2]-[:1].x"), "a-0.x a-1.x c-0.x c-1.x e-0.x e-1.x");
        assert_eq!(names("n[3:1]"), "");
        for bad in ["n[01:3]", "n[1:a]", "n[1]", "n[1:2", "n[1:2:0]", "n[1:10001]", "n[1:200][1:200]"] {
            assert!(expand(bad).is_err(), "{bad}");
        }
    }

    #[test]
    fn only_a_port_is_split_off() {
        assert_eq!(expand("n[1:1]:22").unwrap(), (vec!["n1".into()], Some("22")));
        assert_eq!(expand("[a:a]n[1:1]:22").unwrap(), (vec!["an1".into()], Some("22")));
        assert_eq!(expand("[2001:db8::2]:22").unwrap(), (vec!["2001:db8::2".into()], Some("22")));
        assert_eq!(expand("2001:db8::22").unwrap(), (vec!["2001:db8::22".into()], None));
    }

    proptest! {
        #[test]
        fn a_range_holds_exactly_its_numbers(first in 0..300_usize, last in 0..300_usize, step in 1..9_usize) {
            let wanted: Vec<_> = (first..=last).filter(|n| (n - first) % step == 0).map(|n| format!("n{n:04}x")).collect();
            prop_assert_eq!(expand(&format!("n[{first:04}:{last:04}:{step}]x")).unwrap().0, wanted);
        }

        #[test]
        fn no_pattern_passes_the_limit(pattern in r"([a-zé:\[\]]|\[[0-9a-z]{0,3}:[0-9a-z]{0,40}(:[0-9]{0,20})?\]){0,5}") {
            prop_assert!(expand(&pattern).map_or(0, |(names, _)| names.len()) <= limits::HOSTS);
        }
    }
}
