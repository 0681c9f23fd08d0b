//! Uploads a file from the controller into a host's spool, compressed if the link is slow.

use std::{
    fs::File,
    io::{self, Write},
    os::unix::fs::FileExt,
    path::Path,
    time::{Duration, Instant},
};

use flate2::{Compression, write::GzEncoder};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::task::spawn_blocking;

use super::{
    shared_file::{SharedFile, unreadable},
    spool::Spool,
};
use crate::{
    error::{Error, ErrorId, Result},
    report::{Report, Transfer},
    ssh::{Input, Script},
};

const SAMPLE_BYTES: u64 = 1 << 20;
/// A sample takes this long at about 100 Mbit/s. On a faster link, compressing costs more time than it saves.
const SLOW_SAMPLE: Duration = Duration::from_millis(75);
/// sshd takes 2 MB in each round trip. From this round trip on, that is less than the controller can compress.
const LONG_ROUND_TRIP: Duration = Duration::from_millis(30);
/// A file is compressed in pieces of this size, so that one piece is on its way while the next ones are made.
const PIECE_BYTES: u64 = 4 << 20;
const PIECES_AHEAD: usize = 2;
/// This level gives nearly all that gzip can gain, at several times the speed of the default.
const LEVEL: Compression = Compression::new(2);

pub async fn upload(spool: &mut Spool, file: &SharedFile, report: &Report) -> Result<()> {
    if spool.is_compressed.is_none() && file.bytes > PIECE_BYTES {
        spool.is_compressed =
            Some(spool.host.session.round_trip() > LONG_ROUND_TRIP || is_link_slow(spool, file).await?);
    }
    let (report, host, what, total) =
        (report.clone(), spool.host.name.clone(), format!("upload {}", file.name()), file.bytes);
    let progress = move |done| {
        if total > SAMPLE_BYTES {
            report.transfer(Some(host.as_str()), Transfer { what: &what, done, total: Some(total) });
        }
    };
    if spool.is_compressed == Some(true) {
        return upload_compressed(spool, file, progress).await;
    }
    const RECEIVE: &str =
        r#"cat >"$1"; [ "$(stat -c %s -- "$1")" = "$2" ] || { echo "it is incomplete" >&2; exit 1; }"#;
    let script = Script::new("receive an upload", RECEIVE).arg(spool.path_of(file)).arg(file.bytes);
    let script = script.input(Input::File(file.path.clone())).on_progress(move |done, _| progress(done));
    spool.host.run(script).await.map(drop).map_err(|error| error.detail("folder", &spool.folder))
}

/// Sends two samples back to back. The time between their replies leaves out the round trip and TCP's slow start.
async fn is_link_slow(spool: &Spool, file: &SharedFile) -> Result<bool> {
    let sample = read(&file.path, 0, SAMPLE_BYTES).map_err(|error| unreadable(&file.path, &error))?;
    let send = async || {
        let script = Script::new("measure the link", "exec cat >/dev/null").input(Input::Bytes(sample.clone()));
        spool.host.run(script).await.map(|_| Instant::now())
    };
    let (first, second) = futures::try_join!(send(), send())?;
    Ok(second.saturating_duration_since(first) > SLOW_SAMPLE)
}

async fn upload_compressed(spool: &Spool, file: &SharedFile, progress: impl Fn(u64)) -> Result<()> {
    const APPEND: &str = r#"if [ "$2" = 0 ]; then : >"$1"; fi; exec gzip -dc >>"$1""#;
    let compress = |start: u64| {
        let (path, length) = (file.path.clone(), PIECE_BYTES.min(file.bytes - start));
        let piece = spawn_blocking(move || {
            let mut encoder = GzEncoder::new(Vec::new(), LEVEL);
            encoder.write_all(&read(&path, start, length)?)?;
            encoder.finish()
        });
        async move { (start, start + length, piece.await.map_err(io::Error::other).flatten()) }
    };
    let send = async |(start, end, piece): (u64, u64, io::Result<Vec<u8>>)| {
        let piece = Input::Bytes(piece.map_err(|error| unreadable(&file.path, &error))?);
        let script = Script::new("receive an upload", APPEND).arg(spool.path_of(file)).arg(start).input(piece);
        spool.host.run(script).await.map(|_| progress(end)).map_err(|error| error.detail("folder", &spool.folder))
    };
    let starts = (0..file.bytes.div_ceil(PIECE_BYTES).max(1)).map(|index| index * PIECE_BYTES);
    let pieces = stream::iter(starts).map(compress).buffered(PIECES_AHEAD);
    pieces.map(send).buffered(PIECES_AHEAD).try_collect::<()>().await?;
    if spool.checksum(&spool.path_of(file)).await? == file.sum {
        return Ok(());
    }
    let error = Error::failed(ErrorId::Io, format!("{} has changed while it was uploaded", file.path.display()));
    Err(error.help("run the same command again"))
}

fn read(path: &Path, start: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; usize::try_from(length).map_err(io::Error::other)?];
    File::open(path)?.read_exact_at(&mut bytes, start).map(|()| bytes)
}
