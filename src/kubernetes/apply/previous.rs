//! Keeps the files that kubeadm is about to rewrite on a node, so that a change can be taken back.

use crate::{
    error::{Error, Result},
    host::Host,
    ssh::Script,
};

const SCRIPT: &str = include_str!("previous.sh");

/// Makes the folder even if there are no `paths`, because it shows a later run that a change was interrupted.
pub async fn save(host: &Host, folder: &str, paths: impl IntoIterator<Item: ToString>) -> Result<()> {
    host.run(Script::new("keep the present files", SCRIPT).args(["save", folder]).args(paths)).await.map(drop)
}

/// Returns false if no files were kept.
pub async fn restore(host: &Host, folder: &str) -> Result<bool> {
    Ok(!host.run(Script::new("put the earlier files back", SCRIPT).args(["restore", folder])).await?.is_empty())
}

/// Adds to the `error` of a change what became of the attempt to take it back.
pub fn with_outcome(error: Error, host: &Host, undone: Result<bool>, follows_restore: bool) -> Error {
    let again = match follows_restore {
        true => "etcd is restored: fix the cause that these lines show, then run `quorate up`",
        false => "fix the cause that these lines show, then run the same command again",
    };
    match undone {
        Ok(true) => error.detail(&host.name, "undone: the host runs with its earlier settings again").help(again),
        Ok(false) => error.help(again),
        Err(failure) => {
            let why = format!("the earlier settings do not work either: {}", failure.message);
            error.detail(&host.name, why).help("run `quorate status` to see what is wrong with the host")
        }
    }
}
