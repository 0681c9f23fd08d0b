//! Quoting in Ansible's INI files. A host's line is split into words as a shell would, and each value is then read as a
//! Python literal.

use crate::inventory::node::Value;

/// Splits a line into its words and its comment. Unlike in a shell, `#` also starts a comment in the middle of a word.
pub fn split(line: &str) -> Result<(Vec<String>, &str), &'static str> {
    let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
    let mut chars = line.chars();
    while let Some(c) = chars.next() {
        match (quote, c) {
            (None, '#') => break,
            (None, ' ' | '\t') => words.extend(word.take()),
            (None, '\'' | '"') => {
                word.get_or_insert_default();
                quote = Some(c);
            }
            (Some(open), _) if open == c => quote = None,
            (None | Some('"'), '\\') => {
                let escaped = chars.next().ok_or("a line cannot be continued with `\\`: write the host on one line")?;
                let word = word.get_or_insert_default();
                if quote.is_some() && !matches!(escaped, '"' | '\\') {
                    word.push('\\');
                }
                word.push(escaped);
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    if quote.is_some() {
        return Err("a quote is not closed");
    }
    words.extend(word);
    Ok((words, chars.as_str()))
}

/// Reads strings, whole numbers, booleans and `None` as Python does. Everything else stays text, so 3.10 does not
/// become 3.1.
pub fn value(text: &str) -> Value {
    if let Some(string) = string(text) {
        return Value::Quoted(string.into());
    }
    match text.split('#').next().unwrap_or_default().trim() {
        "None" => Value::Null,
        word @ ("True" | "False") => Value::Plain(word.into()),
        word if word.parse::<i64>().is_ok_and(|number| number.to_string() == word) => Value::Plain(word.into()),
        _ => Value::Quoted(text.into()),
    }
}

fn string(text: &str) -> Option<String> {
    let mut chars = text.chars();
    let quote = chars.next().filter(|c| matches!(c, '\'' | '"'))?;
    let mut string = String::new();
    loop {
        match chars.next()? {
            c if c == quote => break,
            '\\' => match chars.next()? {
                c @ ('\\' | '\'' | '"') => string.push(c),
                'n' => string.push('\n'),
                't' => string.push('\t'),
                c => string.extend(['\\', c]),
            },
            c => string.push(c),
        }
    }
    let rest = chars.as_str().trim_start();
    (rest.is_empty() || rest.starts_with('#')).then_some(string)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_line_splits_as_in_python() {
        let (words, comment) = split(r#"oak a=b\c 'd e'"\"\x" '' f#g h"#).unwrap();
        assert_eq!((words, comment), (["oak", "a=bc", r#"d e"\x"#, "", "f"].map(String::from).into(), "g h"));
        assert!(split("oak a='b").is_err());
    }

    #[test]
    fn only_a_python_literal_loses_its_comment() {
        let read = ["22 # ssh", "'a#b' # note", "deploy # note", "022", "3.10", "'a' b", "None"];
        let wanted = r#"[Plain("22"), Quoted("a#b"), Quoted("deploy # note"), Quoted("022"), Quoted("3.10"), Quoted("'a' b"), Null]"#;
        assert_eq!(format!("{:?}", read.map(value)), wanted);
    }

    proptest! {
        #[test]
        fn quoted_words_come_back_unchanged(words in prop::collection::vec(r##"[a-z '"\\#$=é\t]{0,8}"##, 0..6)) {
            let quoted: Vec<_> = words.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
            prop_assert_eq!(split(&quoted.join(" ")).unwrap().0, words);
        }

        #[test]
        fn python_strings_come_back_unchanged(text in r##"[a-z '"\\#é]{0,12}"##) {
            let literal = format!("'{}'", text.replace('\\', r"\\").replace('\'', r"\'"));
            prop_assert_eq!(string(&literal), Some(text));
        }
    }
}
