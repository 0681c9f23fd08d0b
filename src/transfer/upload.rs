//! Uploads a file from the controller into a host's spool, in the way that suits the link.

use std::{
    cell::{Cell, RefCell},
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

/// A file up to this size is worth neither a sample nor tunnels.
const SMALL_FILE_BYTES: u64 = 4 << 20;
const SAMPLE_BYTES: u64 = 768 << 10;
/// A sample takes this long at about 100 Mbit/s. On a faster link, compressing costs more time than it saves.
const SLOW_SAMPLE: Duration = Duration::from_millis(60);
/// sshd takes 2 MB for the shell in each round trip. From this round trip on, that is about 100 Mbit/s too.
const LONG_ROUND_TRIP: Duration = Duration::from_millis(150);
/// Tunnels that have been idle for longer are not used again, because sshd or a gateway may have closed them.
const MAX_IDLE: Duration = Duration::from_millis(500);
/// A file is compressed in pieces of this size, so that one piece is on its way while the next ones are made.
const PIECE_BYTES: u64 = 1 << 20;
const PIECES_AHEAD: usize = 2;
/// This many compressed pieces fill the 2 MB that sshd takes in a round trip.
const PIECES_IN_FLIGHT: usize = 6;
/// This level gives nearly all that gzip can gain, at several times the speed of the default.
const LEVEL: Compression = Compression::new(2);

/// What is known of the way from the controller into one spool.
#[derive(Default)]
pub struct Link {
    /// This is `None` until the link has been measured.
    is_slow: Cell<Option<bool>>,
    pub lacks_gzip: Cell<bool>,
    /// The word without which the listener for uploads takes none. This is `None` if that listener is out of reach.
    pub key: RefCell<Option<String>>,
    /// The tunnels of the last upload, and when that upload ended.
    idle_tunnels: Cell<Option<(Tunnels, Instant)>>,
    /// The SHA-256 of the file whose start is in the spool as the link's sample, until an upload goes on from there.
    sampled: RefCell<Option<String>>,
}

impl Link {
    /// Returns how many of the file's bytes are in the spool as the sample, and forgets that sample.
    pub fn take_sample_of(&self, file: &SharedFile) -> u64 {
        self.sampled.borrow_mut().take_if(|sum| *sum == file.sum).map_or(0, |_| 2 * SAMPLE_BYTES)
    }
}

/// A fast link gets the file through tunnels. Otherwise the file goes through the host's shell, compressed if that pays.
pub async fn upload(spool: &Spool, file: &SharedFile, report: &Report) -> Result<()> {
    let (shown, host, what, total) =
        (report.clone(), spool.host.name.clone(), format!("upload {}", file.name()), file.bytes);
    let progress = move |done| {
        if total > SAMPLE_BYTES {
            shown.transfer(Some(host.as_str()), Transfer { what: &what, done, total: Some(total) });
        }
    };
    let send = async {
        let tunnels = try_link(spool, file, report).await?;
        let start = spool.link.take_sample_of(file);
        let is_slow = spool.link.is_slow.get() == Some(true) || spool.host.session.round_trip() > LONG_ROUND_TRIP;
        match tunnels {
            Some(tunnels) => send_through(tunnels, spool, file, start, progress).await,
            None if is_slow && !spool.link.lacks_gzip.get() && total > 0 => {
                upload_compressed(spool, file, start, progress).await
            }
            None => {
                let script = append_uncompressed(spool, file, start..total);
                spool.host.run(script.on_progress(move |done, _| progress(start + done))).await.map(drop)
            }
        }
    };
    explain(spool, file, send.await)
}

/// Works like `upload`, but shows no progress, and returns false rather than send the file through the host's shell.
pub async fn through_tunnels(spool: &Spool, file: &SharedFile, report: &Report) -> Result<bool> {
    let send = async {
        let Some(tunnels) = try_link(spool, file, report).await? else { return Ok(false) };
        send_through(tunnels, spool, file, spool.link.take_sample_of(file), drop).await.map(|()| true)
    };
    explain(spool, file, send.await)
}

async fn send_through(
    tunnels: Tunnels,
    spool: &Spool,
    file: &SharedFile,
    start: u64,
    progress: impl Fn(u64),
) -> Result<()> {
    let sent = tunnels.send(file, start, progress).await;
    if sent.is_err() {
        // If the whole connection is lost, only the shell knows why.
        spool.host.run(Script::new("answer", ":")).await?;
    }
    sent.map(|tunnels| spool.link.idle_tunnels.set(Some((tunnels, Instant::now()))))
}

fn explain<T>(spool: &Spool, file: &SharedFile, sent: Result<T>) -> Result<T> {
    file.require_unchanged()?;
    sent.map_err(|mut error| {
        if error.id == ErrorId::Host {
            error.message = format!("cannot upload {}: {}", file.name(), error.message);
        }
        error.on(&spool.host.name).detail("folder", &spool.folder)
    })
}

/// Returns tunnels if the link is fast and has them. The first large file gives the sample that measures the link.
async fn try_link(spool: &Spool, file: &SharedFile, report: &Report) -> Result<Option<Tunnels>> {
    let (tunnels, sample) = futures::join!(open_tunnels(spool, file, report), time_of_sample(spool, file));
    if let Some(time) = sample? {
        spool.link.is_slow.set(Some(time > SLOW_SAMPLE));
        spool.link.sampled.replace(Some(file.sum.clone()));
    }
    Ok(tunnels.filter(|_| spool.link.is_slow.get() != Some(true)))
}

/// Returns `None` if the file is to go through the host's shell. After one failure, every later file does.
async fn open_tunnels(spool: &Spool, file: &SharedFile, report: &Report) -> Option<Tunnels> {
    if file.bytes <= SMALL_FILE_BYTES || spool.link.is_slow.get() == Some(true) {
        return None;
    }
    if let Some((tunnels, _)) = spool.link.idle_tunnels.take().filter(|(_, since)| since.elapsed() < MAX_IDLE) {
        return Some(tunnels);
    }
    let key = spool.link.key.borrow().clone()?;
    let opened = Tunnels::open(spool, key).await;
    spool.link.key.borrow_mut().take_if(|_| opened.is_err());
    let outcome = opened.as_ref().map_or_else(|error| format!("no tunnel ({error})"), |it| count(it.count(), "tunnel"));
    report.debug(format!("{} has {outcome} for the upload of {}", spool.host.name, file.name()));
    opened.ok()
}

/// Uploads the start of the file as two samples, back to back. The time between their replies leaves out the round trip
/// and TCP's slow start. Returns `None` if the link has been measured before, or if the file is too small.
async fn time_of_sample(spool: &Spool, file: &SharedFile) -> Result<Option<Duration>> {
    if spool.link.is_slow.get().is_some() || file.bytes <= SMALL_FILE_BYTES {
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
    pieces.map(send).buffered(PIECES_IN_FLIGHT).try_collect::<()>().await?;
    let has_sum = spool.checksum(&spool.path_of(file)).await? == file.sum;
    has_sum.then_some(()).ok_or_else(|| file.changed())
}

fn append(spool: &Spool, file: &SharedFile, part: &Range<u64>) -> Script {
    Script::new("receive an upload", include_str!("append.sh")).arg(spool.path_of(file)).args([part.start, part.end])
}

fn append_uncompressed(spool: &Spool, file: &SharedFile, part: Range<u64>) -> Script {
    append(spool, file, &part).arg("cat").input(Input::FilePart(file.path.clone(), part))
}
