//! Expands the `%` tokens, environment variables and `~` that `ssh -G` leaves in paths and commands.

use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};

use super::{Failure, FailureKind, quote};

pub fn expand(text: &str, tokens: &[(char, &str)]) -> String {
    let mut expanded = String::new();
    let mut chars = text.chars();
    while let Some(c) = chars.next() {
        match (c == '%').then(|| chars.next()).flatten() {
            None | Some('%') => expanded.push(c),
            Some(letter) => match tokens.iter().find(|(token, _)| *token == letter) {
                Some((_, value)) => expanded += value,
                None => expanded.extend([c, letter]),
            },
        }
    }
    expanded
}

/// Returns the first token in `text` that is not among `tokens`.
pub fn unknown(text: &str, tokens: &[(char, &str)]) -> Option<char> {
    let mut letters = text.split("%%").flat_map(|part| part.split('%').skip(1)).filter_map(|rest| rest.chars().next());
    letters.find(|letter| tokens.iter().all(|(token, _)| token != letter))
}

/// Returns the value of `%C`, which is a hash of the values of `%l%h%p%r%j`.
pub fn connection_hash(values: [&str; 5]) -> String {
    hex::encode(digest(&SHA1_FOR_LEGACY_USE_ONLY, values.concat().as_bytes()))
}

/// Expands a ProxyCommand. A token may stand inside any kind of quotes, so a value that needs quoting cannot be made
/// safe and is refused.
pub fn expand_command(command: &str, tokens: &[(char, &str)]) -> Result<String, Failure> {
    let needs_quotes = |value: &str| quote(&value.replace('%', "_")).starts_with('\'');
    match tokens.iter().find(|(token, value)| command.contains(&format!("%{token}")) && needs_quotes(value)) {
        Some((_, value)) => Err(Failure::new(FailureKind::Connect, format!("{value:?} is not safe in a ProxyCommand"))),
        None => Ok(expand(command, tokens)),
    }
}

pub fn expand_path(text: &str, tokens: &[(char, &str)], home: &Path) -> PathBuf {
    let mut path = expand(text, tokens);
    if path.contains("${") {
        for (name, value) in std::env::vars_os() {
            path = path.replace(&format!("${{{}}}", name.to_string_lossy()), &value.to_string_lossy());
        }
    }
    path.strip_prefix("~/").map_or_else(|| PathBuf::from(&path), |rest| home.join(rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_token_is_found_and_a_doubled_percent_sign_is_none() {
        for (text, expected) in [("%h-%%z", None), ("%%%z", Some('z')), ("%h%q%z", Some('q')), ("plain", None)] {
            assert_eq!(unknown(text, &[('h', "host")]), expected, "{text}");
        }
    }

    #[test]
    fn a_proxy_command_takes_only_values_that_stay_text() {
        let with_user = |user| expand_command("nc %h 100%% '%r' %z", &[('h', "fe80::1%r"), ('r', user)]).ok();
        assert_eq!(with_user("ops@site").unwrap(), "nc fe80::1%r 100% 'ops@site' %z");
        for user in ["$(reboot)", "a'b", "a b", "a\nb", "a>b"] {
            assert_eq!(with_user(user), None);
        }
    }
}
