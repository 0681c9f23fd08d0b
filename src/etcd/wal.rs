//! Reads etcd's write-ahead log: whose log it is, and how far it goes.
//!
//! A segment is a sequence of frames. Each is a length of eight bytes, a protobuf record, and padding to a multiple of
//! eight. The format is the same from etcd 3.4 to 3.7.

use std::{fmt, io::Read};

use prost::Message;

use super::{ClusterId, MemberId};

/// The ids that etcd wrote at the start of the log. They never change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Metadata {
    pub cluster_id: ClusterId,
    pub member_id: MemberId,
}

/// How far a raft log goes. A restore keeps only the committed entries, so those count first in the order of positions.
/// The term and index of the last entry follow, as in raft's election of a leader.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct LogPosition {
    pub committed: u64,
    pub term: u64,
    pub index: u64,
}

impl fmt::Display for LogPosition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "term {}, index {} (committed up to {})", self.term, self.index, self.committed)
    }
}

const METADATA: i64 = 1;
const ENTRY: i64 = 2;
const HARD_STATE: i64 = 3;

#[derive(Message)]
struct Record {
    #[prost(int64, tag = "1")]
    kind: i64,
    #[prost(bytes, tag = "3")]
    data: Vec<u8>,
}

#[derive(Message)]
struct MetadataRecord {
    #[prost(uint64, tag = "1")]
    member_id: u64,
    #[prost(uint64, tag = "2")]
    cluster_id: u64,
}

#[derive(Message)]
struct Entry {
    #[prost(uint64, tag = "2")]
    term: u64,
    #[prost(uint64, tag = "3")]
    index: u64,
}

#[derive(Message)]
struct HardState {
    #[prost(uint64, tag = "1")]
    term: u64,
    #[prost(uint64, tag = "3")]
    commit: u64,
}

/// Reads the ids from the beginning of any segment.
pub fn metadata(segment: &[u8]) -> Option<Metadata> {
    let record = records(segment).find(|record| record.kind == METADATA)?;
    let ids = MetadataRecord::decode(record.data.as_slice()).ok()?;
    Some(Metadata { cluster_id: ClusterId(ids.cluster_id), member_id: MemberId(ids.member_id) })
}

/// Reads where the log ends from its last segment. A segment that was just begun has only the hard state to go by.
pub fn last_position(segment: impl Read) -> Option<LogPosition> {
    let (mut last_entry, mut state) = (None, None);
    for record in records(segment) {
        match record.kind {
            ENTRY => last_entry = Entry::decode(record.data.as_slice()).ok().or(last_entry),
            HARD_STATE => state = HardState::decode(record.data.as_slice()).ok().or(state),
            _ => {}
        }
    }
    let HardState { term, commit } = state?;
    // A follower that was sent a raft snapshot has committed more than its log holds.
    let Entry { term, index } =
        last_entry.filter(|entry| entry.index >= commit).unwrap_or(Entry { term, index: commit });
    Some(LogPosition { committed: commit, term, index })
}

/// Returns the records up to the preallocated zeros, or up to a write that was cut short.
fn records(mut segment: impl Read) -> impl Iterator<Item = Record> {
    std::iter::from_fn(move || {
        let mut head = [0; 8];
        segment.read_exact(&mut head).ok()?;
        let head = u64::from_le_bytes(head);
        let (length, padding) = (head & ((1 << 56) - 1), head >> 56 & 7);
        let mut frame = Vec::new();
        segment.by_ref().take(length + padding).read_to_end(&mut frame).ok().filter(|_| length > 0)?;
        Record::decode(frame.get(..usize::try_from(length).ok()?)?).ok()
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn frame(kind: i64, message: impl Message) -> Vec<u8> {
        let record = Record { kind, data: message.encode_to_vec() }.encode_to_vec();
        let padding = record.len().next_multiple_of(8) - record.len();
        let head = record.len() as u64 | if padding == 0 { 0 } else { (0x80 | padding as u64) << 56 };
        [head.to_le_bytes().to_vec(), record, vec![0; padding]].concat()
    }

    #[test]
    fn the_log_ends_at_its_last_whole_entry_even_if_that_overwrote_a_later_one() {
        let head = [
            frame(METADATA, MetadataRecord { member_id: 7, cluster_id: u64::MAX }),
            frame(HARD_STATE, HardState { term: 2, commit: 40 }),
        ]
        .concat();
        assert_eq!(metadata(&head), Some(Metadata { cluster_id: ClusterId(u64::MAX), member_id: MemberId(7) }));
        assert_eq!(last_position(&head[..]), Some(LogPosition { committed: 40, term: 2, index: 40 }));
        let entries = [(2, 41), (2, 42), (3, 41), (3, 42)].map(|(term, index)| frame(ENTRY, Entry { term, index }));
        let whole = [head, entries.concat()].concat();
        assert_eq!(
            last_position(whole.as_slice().chain(&[0; 64][..])),
            Some(LogPosition { committed: 40, term: 3, index: 42 })
        );
        assert_eq!(last_position(&whole[..whole.len() - 9]), Some(LogPosition { committed: 40, term: 3, index: 41 }));
    }

    #[test]
    fn a_longer_log_counts_only_among_logs_that_are_committed_as_far() {
        let position = |commit, index| {
            let log = [frame(ENTRY, Entry { term: 2, index }), frame(HARD_STATE, HardState { term: 9, commit })];
            last_position(log.concat().as_slice())
        };
        assert!(position(98, 100) < position(99, 99) && position(99, 99) < position(99, 100));
    }

    proptest! {
        #[test]
        fn damaged_bytes_never_give_more_records_than_they_have_room_for(bytes in any::<Vec<u8>>()) {
            prop_assert!(records(&bytes[..]).count() <= bytes.len() / 9);
        }
    }
}
