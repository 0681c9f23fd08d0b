//! Uploads a file from the controller into a host's spool, in the way that suits the link.

use std::{
    io::Write,
    ops::Range,
    time::{Duration, Instant},
};

use flate2::{Compression, write::GzEncoder};
use futures::{StreamExt, TryStreamExt, stream};

use super::{
    shared_file::{SharedFile, blocking},
    spool::Spool,
    tunnels::Tunnels,
};
use crate::{
    error::{ErrorId, Result},
    report::{Report, Transfer, count},
    ssh::{Input, Script},
};

const SAMPLE_BYTES: u64 = 768 << 10;
/// A sample takes this long at about 100 Mbit/s. On a faster link, compressing costs more time than it saves.
const SLOW_SAMPLE: Duration = Duration::from_millis(60);
/// sshd takes 2 MB for the shell in each round trip. From this round trip on, that is about 100 Mbit/s too.
const LONG_ROUND_TRIP: Duration = Duration::from_millis(150);
/// A file is compressed in pieces of this size, so that one piece is on its way while the next ones are made.
const PIECE_BYTES: u64 = 4 << 20;
const PIECES_AHEAD: usize = 2;
/// This level gives nearly all that gzip can gain, at several times the speed of the default.
const LEVEL: Compression = Compression::new(2);

pub async fn upload(spool: &mut Spool, file: &SharedFile, report: &Report) -> Result<()> {
    let sent = send(spool, file, report).await;
    file.require_unchanged()?;
    sent.map_err(|mut error| {
        if error.id == ErrorId::Host {
            error.message = format!("cannot upload {}: {}", file.name(), error.message);
        }
        error.on(&spool.host.name).detail("folder", &spool.folder)
    })
}

/// A fast link gets the file through tunnels. Otherwise the file goes through the host's shell, compressed if that pays.
async fn send(spool: &mut Spool, file: &SharedFile, report: &Report) -> Result<()> {
    let (tunnels, sample) = futures::join!(open_tunnels(spool, file, report), time_of_sample(spool, file));
    let start = sample?.map_or(0, |time| {
        spool.is_slow = Some(time > SLOW_SAMPLE);
        2 * SAMPLE_BYTES
    });
    let (report, host, what, total) =
        (report.clone(), spool.host.name.clone(), format!("upload {}", file.name()), file.bytes);
    let progress = move |done| {
        if total > SAMPLE_BYTES {
            report.transfer(Some(host.as_str()), Transfer { what: &what, done, total: Some(total) });
        }
    };
    let is_slow = spool.is_slow == Some(true);
    let compresses = spool.has_gzip && file.bytes > 0 && (is_slow || spool.host.session.round_trip() > LONG_ROUND_TRIP);
    match tunnels.filter(|_| !is_slow) {
        Some(tunnels) => tunnels.send(file, start, progress).await,
        None if compresses => upload_compressed(spool, file, start, progress).await,
        None => {
            let script = append_uncompressed(spool, file, start..file.bytes);
            spool.host.run(script.on_progress(move |done, _| progress(start + done))).await.map(drop)
        }
    }
}

/// Returns `None` if the file is to go through the host's shell. After one failure, every later file does.
async fn open_tunnels(spool: &Spool, file: &SharedFile, report: &Report) -> Option<Tunnels> {
    if file.bytes <= PIECE_BYTES || spool.is_slow == Some(true) {
        return None;
    }
    let key = spool.upload_key.take()?;
    let opened = Tunnels::open(spool, key.clone()).await;
    spool.upload_key.set(opened.is_ok().then_some(key));
    let outcome = opened.as_ref().map_or_else(|error| format!("no tunnel ({error})"), |it| count(it.count(), "tunnel"));
    report.debug(format!("{} has {outcome} for the upload of {}", spool.host.name, file.name()));
    opened.ok()
}

/// Uploads the start of the file as two samples, back to back. The time between their replies leaves out the round trip
/// and TCP's slow start. Returns `None` if the link has been measured before, or if the file is too small.
async fn time_of_sample(spool: &Spool, file: &SharedFile) -> Result<Option<Duration>> {
    if spool.is_slow.is_some() || file.bytes <= PIECE_BYTES {
        return Ok(None);
    }
    // Behind a script that still runs, both samples would gather on the host, and any link would look fast.
    spool.host.session.await_idle().await;
    let send = async |start| {
        spool.host.run(append_uncompressed(spool, file, start..start + SAMPLE_BYTES)).await.map(|_| Instant::now())
    };
    let (first, second) = futures::try_join!(send(0), send(SAMPLE_BYTES))?;
    Ok(Some(second.saturating_duration_since(first)))
}

async fn upload_compressed(spool: &Spool, file: &SharedFile, from: u64, progress: impl Fn(u64)) -> Result<()> {
    let compress = async |start: u64| {
        let part = start..file.bytes.min(start + PIECE_BYTES);
        let (bytes, mut encoder) = (file.read_part(part.clone()).await?, GzEncoder::new(Vec::new(), LEVEL));
        Ok((part, blocking(&file.path, move || encoder.write_all(&bytes).and_then(|()| encoder.finish())).await?))
    };
    let send = async |piece: Result<(Range<u64>, Vec<u8>)>| {
        let (part, piece) = piece?;
        let script = append(spool, file, &part).args(["gzip", "-dc"]).input(Input::Bytes(piece));
        spool.host.run(script).await.map(|_| progress(part.end))
    };
    let pieces = stream::iter((from..file.bytes).step_by(PIECE_BYTES as usize)).map(compress).buffered(PIECES_AHEAD);
    pieces.map(send).buffered(PIECES_AHEAD).try_collect::<()>().await?;
    let has_sum = spool.checksum(&spool.path_of(file)).await? == file.sum;
    has_sum.then_some(()).ok_or_else(|| file.changed())
}

fn append(spool: &Spool, file: &SharedFile, part: &Range<u64>) -> Script {
    Script::new("receive an upload", include_str!("append.sh")).arg(spool.path_of(file)).args([part.start, part.end])
}

fn append_uncompressed(spool: &Spool, file: &SharedFile, part: Range<u64>) -> Script {
    append(spool, file, &part).arg("cat").input(Input::FilePart(file.path.clone(), part))
}
