//! Writes `NAME.crt`, `NAME.key`, `ca.crt` and perhaps `NAME.password` for an outside client, and never harms other files in that folder.

use std::{
    fs,
    io::{ErrorKind, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{
    error::{Error, ErrorId, Exit, Result},
    pki::{Certificate, Subject, TrustDomain},
    random,
    secret::Secret,
    state::Keyring,
    storage::{PendingFile, cannot},
};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ClientFiles {
    pub name: String,
    pub folder: PathBuf,
    pub lifetime: Duration,
    /// True for a client of etcd's HTTP gateway, which needs a password and a certificate without a common name.
    pub has_password: bool,
}

impl ClientFiles {
    pub fn cert(&self) -> PathBuf {
        self.folder.join(format!("{}.crt", self.name))
    }

    pub fn key(&self) -> PathBuf {
        self.folder.join(format!("{}.key", self.name))
    }

    pub fn ca(&self) -> PathBuf {
        self.folder.join("ca.crt")
    }

    pub fn password(&self) -> PathBuf {
        self.folder.join(format!("{}.password", self.name))
    }

    pub fn certificate(&self) -> Option<Certificate> {
        Certificate::parse(&read(&self.cert()).ok()??)
    }

    /// Returns the password in the folder, which the operator may have chosen.
    pub fn read_password(&self) -> Result<Option<Secret>> {
        let Some(text) = read(&self.password())?.map(Secret::new) else { return Ok(None) };
        match text.expose().trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']) {
            password if password.is_empty() || password.contains(|c: char| c.is_control() || c == '\u{fffd}') => {
                let message = format!("{} exists, and is not one line of UTF-8 text", self.password().display());
                Err(Error::usage(ErrorId::FileExists, message).help("move it away, or name another folder with --out"))
            }
            password => Ok(Some(Secret::new(password))),
        }
    }

    /// Refuses to replace files that quorate did not write for this client. Returns the client's key, if it has one.
    pub fn inspect(&self, keyring: &Keyring) -> Result<Option<Secret>> {
        let trusted = keyring.trusted(TrustDomain::Client)?;
        let in_the_way = |path: PathBuf, what: &str| {
            Err(Error::usage(ErrorId::FileExists, format!("{} exists, and is not {what}", path.display()))
                .help("move it away, or name another folder with --out"))
        };
        let (text, key) = (read(&self.cert())?, read(&self.key())?.map(Secret::new));
        let is_ours = |cert: &Certificate| {
            let name = if cert.common_name.is_empty() { &cert.organisation } else { &cert.common_name };
            *name == self.name && !cert.server_auth && trusted.iter().any(|ca| cert.is_signed_by(ca))
        };
        let cert = text.as_deref().and_then(Certificate::parse).filter(is_ours);
        if text.is_some() && cert.is_none() {
            return in_the_way(self.cert(), &format!("a client certificate of this cluster for {}", self.name));
        }
        if !self.has_password && cert.as_ref().is_some_and(|cert| cert.common_name.is_empty()) {
            let message = format!(
                "{} is for etcd's gateway, which would refuse a certificate with a name",
                self.cert().display()
            );
            return Err(
                Error::usage(ErrorId::FileExists, message).help("add --password, or name another folder with --out")
            );
        }
        if key.as_ref().is_some_and(|key| !cert.is_some_and(|cert| cert.matches(key))) {
            return in_the_way(self.key(), &format!("the key of this cluster's certificate for {}", self.name));
        }
        let is_same_file = |other: &Path| fs::canonicalize(other).ok() == fs::canonicalize(self.ca()).ok();
        let is_own_ca = keyring.own_ca.as_ref().is_some_and(|own| is_same_file(&own.cert));
        match read(&self.ca())? {
            Some(text)
                if text != keyring.bundle(TrustDomain::Client)? && (is_own_ca || !is_bundle(&text, &trusted)) =>
            {
                in_the_way(self.ca(), "a list of this cluster's CAs that quorate wrote")
            }
            Some(_) | None => Ok(key),
        }
    }

    /// Writes the files, and keeps a key and a password that are there. The certificate is written before the key, so that a kill
    /// leaves nothing that `inspect` refuses.
    pub fn issue(&self, keyring: &Keyring, now: i64) -> Result<()> {
        let subject = match self.has_password {
            true => Subject { common_name: None, organisation: Some(&self.name) },
            false => Subject { common_name: Some(&self.name), organisation: None },
        };
        let key = self.inspect(keyring)?;
        let issued =
            keyring.signer(TrustDomain::Client, now)?.issue_to_client(subject, key.as_ref(), self.lifetime, now)?;
        if self.has_password && self.read_password()?.is_none() {
            write(&self.password(), &(random::hex::<24>()? + "\n"))?;
        }
        write(&self.ca(), &keyring.bundle(TrustDomain::Client)?)?;
        write(&self.cert(), &issued.cert)?;
        write(&self.key(), issued.key.expose())
    }
}

/// Returns true if `text` is this cluster's list of CAs from before or during a rotation, and not somebody's chain.
fn is_bundle(text: &str, trusted: &[Certificate]) -> bool {
    let cas = Certificate::parse_all(text);
    let is_chain =
        cas.iter().any(|ca| cas.iter().any(|above| !ca.has_name_and_key_of(above) && ca.is_signed_by(above)));
    text == cas.iter().map(Certificate::pem).collect::<String>()
        && cas.iter().any(|ca| trusted.contains(ca))
        && !is_chain
}

fn read(path: &Path) -> Result<Option<String>> {
    match fs::read(path) {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).into_owned())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(Error { exit: Exit::Usage, ..cannot("read", path, &error) }),
    }
}

/// A file that has the content already keeps its owner and mode.
fn write(path: &Path, content: &str) -> Result<()> {
    if read(path)?.as_deref() == Some(content) {
        return Ok(());
    }
    let mut file = PendingFile::create(path)?;
    file.write_all(content.as_bytes()).map_err(|error| cannot("write", path, &error))?;
    file.commit()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{pki::Authority, state::Folder};

    fn issued() -> (tempfile::TempDir, Keyring, ClientFiles, i64) {
        let (dir, now) = (tempfile::tempdir().unwrap(), time::OffsetDateTime::now_utc().unix_timestamp());
        let keyring = Keyring { folder: Folder::new(dir.path().join("state")), own_ca: None };
        keyring.create(TrustDomain::Client, "prod", now).unwrap();
        let files = ClientFiles {
            name: "vault".into(),
            folder: dir.path().join("out"),
            lifetime: Duration::from_secs(86_400),
            has_password: false,
        };
        files.issue(&keyring, now).unwrap();
        (dir, keyring, files, now)
    }

    #[test]
    fn files_of_another_origin_are_left_alone() {
        for path in [ClientFiles::cert, ClientFiles::key, ClientFiles::ca] {
            let (_dir, keyring, files, now) = issued();
            let other = Authority::generate("other", now).unwrap().identity();
            let content = format!("{}{}", other.cert, other.key.expose());
            fs::write(path(&files), &content).unwrap();
            assert_eq!(files.issue(&keyring, now).unwrap_err().id, ErrorId::FileExists);
            assert_eq!(fs::read_to_string(path(&files)).unwrap(), content);
        }
    }

    #[test]
    fn an_issue_that_was_cut_short_or_is_from_before_a_rotation_is_replaced() {
        let (_dir, keyring, files, now) = issued();
        fs::remove_file(files.key()).unwrap();
        files.issue(&keyring, now).unwrap();
        keyring.propose(TrustDomain::Client, "prod", now).unwrap();
        keyring.switch(TrustDomain::Client).unwrap();
        files.issue(&keyring, now).unwrap();
        keyring.drop_old(TrustDomain::Client).unwrap();
        files.issue(&keyring, now).unwrap();
        assert_eq!(fs::read_to_string(files.ca()).unwrap(), keyring.bundle(TrustDomain::Client).unwrap());
    }
}
