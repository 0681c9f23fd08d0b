//! Encrypts the state folder's archive with age, for the public keys of age and of SSH.

use std::{
    fs::{self, File},
    io::{self, Read, Write},
    path::Path,
    str::FromStr,
};

use age::{
    Callbacks, Decryptor, Encryptor, Identity, IdentityFile, Recipient, armor::ArmoredReader, secrecy::SecretString,
    ssh,
};
use zeroize::Zeroizing;

use super::Archive;
use crate::{
    error::{Error, ErrorId, Exit, Result},
    report::Report,
    storage::cannot,
};

const FIRST_LINE: &[u8] = b"age-encryption.org/";

/// Reads a public key, or each public key in the file of this name.
pub fn recipients(given: &str) -> Result<Vec<Box<dyn Recipient>>> {
    // The text is never shown, because it may be a private key.
    let unusable = |what: String| {
        Error::usage(ErrorId::Key, format!("{what} is not a public key that age can use"))
            .help("give a key that starts with age1, ssh-ed25519 or ssh-rsa, or a file with one such key on each line")
    };
    if !Path::new(given).is_file() {
        return Ok(vec![recipient(given).ok_or_else(|| unusable("a value of --to names no file, and".into()))?]);
    }
    let text = read_text(given.as_ref())?;
    let lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty() && !line.starts_with('#'));
    let found: Vec<_> =
        lines.map(|(at, line)| recipient(line).ok_or_else(|| unusable(format!("line {at} of {given}")))).collect();
    if found.is_empty() { Err(unusable(given.into())) } else { found.into_iter().collect() }
}

#[expect(deprecated, reason = "age would like post-quantum keys alone, but operators have the keys that they have")]
fn recipient(text: &str) -> Option<Box<dyn Recipient>> {
    fn parse<R: Recipient + FromStr + 'static>(text: &str) -> Option<Box<dyn Recipient>> {
        Some(Box::new(text.trim().parse::<R>().ok()?))
    }
    [parse::<age::pq::Recipient>, parse::<age::x25519::Recipient>, parse::<ssh::Recipient>]
        .iter()
        .find_map(|parse| parse(text))
}

/// Reads the private keys in a file of age or of SSH.
pub fn identities(path: &Path, report: &Report) -> Result<Vec<Box<dyn Identity + Send + Sync>>> {
    let (text, name) = (read_text(path)?, path.display().to_string());
    let found = match ssh::Identity::from_buffer(text.as_bytes(), Some(name.clone())) {
        Ok(ssh::Identity::Unsupported(_)) => None,
        Ok(ssh::Identity::Encrypted(_)) if !report.can_ask() => {
            let message = format!("{name} has a passphrase, and there is no terminal to ask on");
            return Err(Error::usage(ErrorId::Key, message).help("run this on a terminal, or use a key of age"));
        }
        Ok(key) => Some(vec![Box::new(key.with_callbacks(Prompts(report.clone()))) as _]),
        Err(_) => IdentityFile::from_buffer(text.as_bytes()).ok().and_then(|file| file.into_identities().ok()),
    };
    found.filter(|keys| !keys.is_empty()).ok_or_else(|| {
        Error::usage(ErrorId::Key, format!("{name} holds no private key that age can use"))
            .help("give a file from age-keygen, or the private half of an Ed25519 or RSA key of SSH")
    })
}

/// An editor may have added a byte order mark or carriage returns, or have saved the file as UTF-16.
fn read_text(path: &Path) -> Result<Zeroizing<String>> {
    let bytes =
        Zeroizing::new(fs::read(path).map_err(|why| Error { exit: Exit::Usage, ..cannot("read", path, &why) })?);
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace('\r', "").into())
}

pub fn encrypt<W: Write>(archive: &Archive, recipients: &[Box<dyn Recipient>], out: W) -> io::Result<W> {
    let encryptor = Encryptor::with_recipients(recipients.iter().map(|key| key.as_ref())).map_err(io::Error::other)?;
    archive.write_tar(encryptor.wrap_output(out)?)?.finish()
}

pub fn decrypt(path: &Path, identities: &[Box<dyn Identity + Send + Sync>]) -> Result<Archive> {
    let file = File::open(path).map_err(|why| Error { exit: Exit::Usage, ..cannot("read", path, &why) })?;
    let unusable = |why: String| Error::usage(ErrorId::StateArchive, format!("cannot open {}: {why}", path.display()));
    let not_ours = |why: String| unusable(why).help("give a whole file from `quorate state export`");
    let decryptor = Decryptor::new_buffered(ArmoredReader::new(file)).map_err(|why| not_ours(why.to_string()))?;
    let plain = decryptor.decrypt(identities.iter().map(|key| key.as_ref() as _)).map_err(|why| {
        unusable(why.to_string()).help("give the private key of one of the recipients that the file was exported to")
    })?;
    let archive = Archive::read_tar(plain).map_err(|why| not_ours(why.to_string()))?;
    if archive.has_cluster() { Ok(archive) } else { Err(not_ours("it holds no state folder".into())) }
}

/// Returns true if the file is empty, missing, or encrypted with age.
pub fn is_replaceable(path: &Path) -> bool {
    let mut head = Vec::new();
    match File::open(path).and_then(|file| file.take(FIRST_LINE.len() as u64).read_to_end(&mut head)) {
        Ok(_) => head.is_empty() || head == FIRST_LINE,
        Err(why) => why.kind() == io::ErrorKind::NotFound,
    }
}

#[derive(Clone)]
struct Prompts(Report);

impl Callbacks for Prompts {
    fn display_message(&self, message: &str) {
        self.0.note(message);
    }

    fn confirm(&self, question: &str, _: &str, _: Option<&str>) -> Option<bool> {
        self.0.confirm(question)
    }

    /// Only age's plugins ask for such a text.
    fn request_public_string(&self, _: &str) -> Option<String> {
        None
    }

    fn request_passphrase(&self, prompt: &str) -> Option<SecretString> {
        self.0.ask_secret(&format!("{prompt}: ")).map(|passphrase| passphrase.expose().into())
    }
}
