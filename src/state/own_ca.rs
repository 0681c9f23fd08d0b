//! The user's own CA for the client trust domain. Its files are read in place, and its key is never copied.

use std::{
    io::ErrorKind,
    path::{Path, PathBuf},
};

use crate::{
    error::{Error, ErrorId, Exit},
    pki::Authority,
    report::list,
    secret::Secret,
    storage::cannot,
};

#[derive(Debug, Clone)]
pub struct OwnCa {
    pub cert: PathBuf,
    pub key: PathBuf,
}

/// The reason why the user's CA cannot sign.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum OwnCaError {
    /// These files are missing or empty. Another program may still deliver them.
    Missing(Vec<PathBuf>),
    Unusable(Box<Error>),
}

impl OwnCa {
    pub fn load(&self, now: i64) -> Result<Authority, OwnCaError> {
        let unusable = |error: Error| {
            let error = error.detail("pki.ca_cert", self.cert.display().to_string());
            let error = error.detail("pki.ca_key", self.key.display().to_string());
            OwnCaError::Unusable(Box::new(Error { exit: Exit::Usage, ..error }))
        };
        match (read(&self.cert).map_err(unusable)?, read(&self.key).map_err(unusable)?) {
            (Some(cert), Some(key)) => Authority::load(&cert, &Secret::new(key), now).map_err(unusable),
            (cert, key) => {
                let files = [cert.is_none().then(|| self.cert.clone()), key.is_none().then(|| self.key.clone())];
                Err(OwnCaError::Missing(files.into_iter().flatten().collect()))
            }
        }
    }
}

/// Reads a file. An empty file counts as missing, because it may still be being written.
fn read(path: &Path) -> Result<Option<String>, Error> {
    match std::fs::read(path) {
        Ok(bytes) => Ok((!bytes.is_empty()).then(|| String::from_utf8_lossy(&bytes).into_owned())),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) => Err(cannot("read", path, &error)),
    }
}

impl From<OwnCaError> for Error {
    fn from(error: OwnCaError) -> Self {
        match error {
            OwnCaError::Unusable(error) => *error,
            OwnCaError::Missing(files) => {
                let files = list(files.iter().map(|file| file.display()));
                Self::refused(
                    ErrorId::CaMissing,
                    format!("your CA must sign certificates, but quorate cannot find {files}"),
                )
                .help("put the files there and run this again, or set `pki.wait` to wait for them")
            }
        }
    }
}
