//! Reads an inventory's files as text, and names places in them for messages.

use std::{
    fmt, fs,
    io::{self, Read},
    path::{Path, PathBuf},
    sync::Arc,
};

use super::limits;

#[derive(Debug)]
pub struct File {
    pub path: PathBuf,
    /// The file's text. It has no byte order mark, and every line ends in `\n` alone.
    pub text: String,
}

impl File {
    pub fn read(path: &Path) -> io::Result<Arc<Self>> {
        let mut bytes = Vec::new();
        fs::File::open(path)?.take(limits::FILE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > limits::FILE_BYTES {
            return Err(io::Error::other(format!("it is larger than the limit of {} MiB", limits::FILE_BYTES >> 20)));
        }
        let text = decode(&bytes);
        if text.contains('\0') {
            return Err(io::Error::other("it is not text: save it as UTF-8"));
        }
        Ok(Self::new(path, &text))
    }

    pub fn new(path: &Path, text: &str) -> Arc<Self> {
        // Files that were joined with `cat` also have a byte order mark at the start of a later line.
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n");
        Arc::new(Self { path: path.to_owned(), text: text.replace("\n\u{feff}", "\n") })
    }

    pub fn is_vaulted(&self) -> bool {
        self.text.starts_with("$ANSIBLE_VAULT;")
    }

    pub fn folder(&self) -> PathBuf {
        let path = absolute(&self.path);
        path.parent().map_or_else(|| path.clone(), Path::to_owned)
    }

    pub fn at(self: &Arc<Self>, line: usize) -> Place {
        Place { file: Arc::clone(self), line }
    }

    /// Returns the place that stands for the whole file, for an error that belongs to no line.
    pub fn whole(self: &Arc<Self>) -> Place {
        self.at(0)
    }
}

pub fn absolute(path: &Path) -> PathBuf {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned())
}

/// Decodes UTF-8, or UTF-16 with a byte order mark. Invalid bytes become U+FFFD, which is harmless in a comment and is
/// refused in a value. An incomplete last character is dropped, such as the one-byte newline that a tool appends to UTF-16.
fn decode(bytes: &[u8]) -> String {
    // No input byte becomes more than one character, and no character has more than four bytes.
    let mut text = String::with_capacity(4 * (bytes.len() + 1));
    let _ = encoding_rs::UTF_8.new_decoder().decode_to_string(bytes, &mut text, false);
    text
}

/// A line of a file, or a whole file.
#[derive(Debug, Clone)]
pub struct Place {
    pub file: Arc<File>,
    /// The line number, counted from 1. Line 0 stands for the whole file.
    pub line: usize,
}

impl Place {
    /// Returns the line's text, shortened to fit a message and cut off before any secret.
    pub fn excerpt(&self) -> Option<String> {
        const WIDTH: usize = 160;
        let line = self.file.text.lines().nth(self.line.checked_sub(1)?)?.trim();
        let mut shown: String = before_secret(line).chars().take(WIDTH).collect();
        if shown.len() < line.len() {
            shown.push('…');
        }
        (!line.is_empty()).then_some(shown)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let here = std::env::current_dir().unwrap_or_default();
        let path = self.file.path.strip_prefix(here).ok().filter(|rest| !rest.as_os_str().is_empty());
        let path = path.unwrap_or(&self.file.path).display();
        match self.line {
            0 => write!(f, "{path}"),
            line => write!(f, "{path}:{line}"),
        }
    }
}

/// Returns the part of `line` before its first secret. A line is shown only when it is malformed, so the end of the
/// secret cannot be found, and everything after the secret's name is dropped.
fn before_secret(line: &str) -> &str {
    let lower = line.to_ascii_lowercase();
    let after_name = |start: usize| {
        let rest = line.get(start..).unwrap_or_default();
        line.len() - rest.trim_start_matches(|c: char| c.is_ascii_alphanumeric() || "_-".contains(c)).len()
    };
    let named = ["pass", "pw", "secret", "token", "vault"].iter().filter_map(|word| lower.find(word)).map(after_name);
    let in_url = line.find("://").filter(|&start| line.rfind('@') > Some(start)).map(|start| start + "://".len());
    named.chain(in_url).min().and_then(|end| line.get(..end)).unwrap_or(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn excerpt(line: &str) -> String {
        File::new(Path::new("hosts"), line).at(1).excerpt().unwrap()
    }

    #[test]
    fn an_excerpt_stops_before_a_secret() {
        assert_eq!(excerpt("oak ip=x ansible_become_pass='two words"), "oak ip=x ansible_become_pass…");
        assert_eq!(excerpt("  source: https://me:hush@mirror/etcd"), "source: https://…");
        assert_eq!(excerpt("  bastion: gate@jump"), "bastion: gate@jump");
    }

    fn read(bytes: &[u8]) -> String {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, bytes).unwrap();
        File::read(file.path()).unwrap().text.clone()
    }

    /// Returns `text` in UTF-16 with a byte order mark, in both byte orders.
    fn utf16(text: &str) -> [Vec<u8>; 2] {
        [u16::to_le_bytes, u16::to_be_bytes]
            .map(|order| format!("\u{feff}{text}").encode_utf16().flat_map(order).collect())
    }

    #[test]
    fn utf16_from_windows_is_read() {
        assert_eq!([read(b"\xff\xfea\0:\0"), read(b"\xfe\xff\0a\0:")], ["a:", "a:"]);
        for bytes in utf16("a: 🔑\r\nb: é") {
            assert_eq!(read(&bytes), "a: 🔑\nb: é");
        }
    }

    #[test]
    fn a_stray_byte_after_utf16_is_dropped() {
        for bytes in utf16("a: b") {
            for stray in [b'\n', b'\0', 0x1a, 0xe9] {
                assert_eq!(read(&[&bytes[..], &[stray]].concat()), "a: b");
            }
        }
    }

    #[test]
    fn latin1_in_a_comment_leaves_the_rest_intact() {
        assert_eq!(read(b"# caf\xe9\na: b"), "# caf\u{fffd}\na: b");
    }

    #[test]
    fn a_cut_off_last_character_is_dropped_and_any_other_is_marked() {
        for cut_off in [&b"\xc3"[..], b"\xe9", b"\xf0\x9f\x94"] {
            assert_eq!(read(&[b"# caf", cut_off].concat()), "# caf");
            assert_eq!(read(&[b"key: caf", cut_off, b"\n"].concat()), "key: caf\u{fffd}\n");
        }
    }

    #[test]
    fn a_file_of_invalid_bytes_is_decoded_to_its_end() {
        assert_eq!(read(&[&[0x80; 1000][..], b"a"].concat()), "\u{fffd}".repeat(1000) + "a");
    }

    #[test]
    fn files_joined_with_cat_lose_every_byte_order_mark() {
        for part in utf16("a\r\n").into_iter().chain(["\u{feff}a\n".into()]) {
            assert_eq!(read(&part.repeat(2)), "a\na\n");
        }
    }

    #[test]
    fn a_file_shorter_than_a_byte_order_mark_is_read() {
        assert_eq!([read(b""), read(b"a"), read(b"\xef")], ["", "a", ""]);
    }
}
