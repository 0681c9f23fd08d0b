//! What a snapshot holds: its revision, its keys and the members of its cluster.

use std::{
    collections::{BTreeMap, HashSet},
    fs::File,
    hash::BuildHasher,
    io,
};

use prost::Message;
use serde::{Deserialize, Serialize};

use super::{
    MemberId, Snapshot,
    bolt::{Database, damaged},
};
use crate::error::{Error, ErrorId, Result};

/// A key of the bucket `key` is a revision of this size. A deletion has one more byte.
const REVISION_SIZE: usize = 17;

#[derive(Debug, Clone, Serialize)]
pub struct Contents {
    pub revision: u64,
    /// The number of keys that a restore would bring back. Older revisions and deleted keys do not count.
    pub keys: usize,
    /// The minor version at which the cluster worked.
    pub cluster_version: Option<String>,
    /// The name of each member, by its id.
    #[serde(skip)]
    pub members: BTreeMap<MemberId, String>,
}

/// This is the one field of etcd's `KeyValue` that is needed.
#[derive(Message)]
struct KeyValue {
    #[prost(bytes, tag = "1")]
    key: Vec<u8>,
}

#[derive(Deserialize)]
struct StoredMember {
    id: u64,
    #[serde(default)]
    name: String,
}

impl Snapshot {
    pub fn contents(&self) -> Result<Contents> {
        File::open(&self.path).and_then(Database::open).and_then(|database| read(&database)).map_err(|why| {
            Error::refused(ErrorId::BadSnapshot, format!("{} is damaged: {why}", self.path.display()))
                .help("the member that saved it may be damaged too: run `quorate status`, and save another snapshot")
        })
    }
}

fn read(database: &Database) -> io::Result<Contents> {
    let mut contents = Contents { revision: 1, keys: 0, cluster_version: None, members: BTreeMap::new() };
    let mut note_revision = |bytes: &[u8]| {
        contents.revision = contents.revision.max(u64::from_be_bytes(*bytes.first_chunk().ok_or_else(damaged)?));
        Ok(())
    };
    // Only a hash of each key is kept, so that millions of keys need little memory.
    let mut keys = HashSet::<u64>::new();
    database.for_each("key", |revision, value| {
        let key = keys.hasher().hash_one(KeyValue::decode(value).map_err(|_| damaged())?.key);
        if revision.len() > REVISION_SIZE {
            keys.remove(&key)
        } else {
            keys.insert(key)
        };
        note_revision(revision)
    })?;
    // A compaction may have dropped the newest revision, if that was a deletion.
    database
        .for_each("meta", |name, value| if name == b"finishedCompactRev" { note_revision(value) } else { Ok(()) })?;
    database.for_each("members", |_, value| {
        let StoredMember { id, name } = serde_json::from_slice(value).map_err(|_| damaged())?;
        contents.members.insert(MemberId(id), name);
        Ok(())
    })?;
    database.for_each("cluster", |name, value| {
        if name == b"clusterVersion" {
            contents.cluster_version = Some(String::from_utf8_lossy(value).trim_end_matches(".0").into());
        }
        Ok(())
    })?;
    Ok(Contents { keys: keys.len(), ..contents })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn no_file_makes_the_reader_panic_or_loop(mut bytes in prop::collection::vec(prop_oneof![8 => 0..4u8, 1 => any::<u8>()], 1024)) {
            for meta in [0, 128] {
                bytes[meta + 24..meta + 40].copy_from_slice(&[128, 0, 0, 0, 0, 0, 0, 0, 2, 0, 0, 0, 0, 0, 0, 0]);
            }
            for page in bytes.chunks_mut(128).skip(2) {
                (page[9], page[11]) = (0, 0);
                page[12..16].fill(0);
            }
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytes).unwrap();
            let contents = Snapshot { path: file.path().into(), bytes: 1024, digest: String::new() }.contents();
            prop_assert!(contents.map_or_else(|error| error.id == ErrorId::BadSnapshot, |contents| contents.keys == 0));
        }
    }
}
