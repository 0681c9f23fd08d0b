//! Uploads a file from the controller into a host's spool, compressed if the link is slow.

use std::{
    fs::File,
    io::{self, Write},
    ops::Range,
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
/// sshd takes 2 MB in each round trip. From this round trip on, that is about 100 Mbit/s too.
const LONG_ROUND_TRIP: Duration = Duration::from_millis(150);
/// A file is compressed in pieces of this size, so that one piece is on its way while the next ones are made.
const PIECE_BYTES: u64 = 4 << 20;
const PIECES_AHEAD: usize = 2;
/// This level gives nearly all that gzip can gain, at several times the speed of the default.
const LEVEL: Compression = Compression::new(2);

pub async fn upload(spool: &mut Spool, file: &SharedFile, report: &Report) -> Result<()> {
    let mut start = 0;
    if spool.is_compressed.is_none() && spool.host.session.round_trip() > LONG_ROUND_TRIP {
        spool.is_compressed = Some(true);
    } else if spool.is_compressed.is_none() && file.bytes > PIECE_BYTES {
        spool.is_compressed = Some(time_of_sample(spool, file).await? > SLOW_SAMPLE);
        start = 2 * SAMPLE_BYTES;
    }
    let (report, host, what, total) =
        (report.clone(), spool.host.name.clone(), format!("upload {}", file.name()), file.bytes);
    let progress = move |done| {
        if total > SAMPLE_BYTES {
            report.transfer(Some(host.as_str()), Transfer { what: &what, done, total: Some(total) });
        }
    };
    if spool.is_compressed == Some(true) && file.bytes > 0 {
        return upload_compressed(spool, file, start, progress).await;
    }
    let script = append_uncompressed(spool, file, start..file.bytes);
    run(spool, script.on_progress(move |done, _| progress(start + done))).await
}

/// Uploads the start of the file as two samples, back to back. The time between their replies leaves out the round trip
/// and TCP's slow start.
async fn time_of_sample(spool: &Spool, file: &SharedFile) -> Result<Duration> {
    let send = async |start| {
        run(spool, append_uncompressed(spool, file, start..start + SAMPLE_BYTES)).await.map(|()| Instant::now())
    };
    let (first, second) = futures::try_join!(send(0), send(SAMPLE_BYTES))?;
    Ok(second.saturating_duration_since(first))
}

async fn upload_compressed(spool: &Spool, file: &SharedFile, from: u64, progress: impl Fn(u64)) -> Result<()> {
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
        run(spool, append(spool, file, &(start..end)).args(["gzip", "-dc"]).input(piece)).await.map(|()| progress(end))
    };
    let starts = (0..(file.bytes - from).div_ceil(PIECE_BYTES)).map(|index| from + index * PIECE_BYTES);
    let pieces = stream::iter(starts).map(compress).buffered(PIECES_AHEAD);
    pieces.map(send).buffered(PIECES_AHEAD).try_collect::<()>().await?;
    if spool.checksum(&spool.path_of(file)).await? == file.sum {
        return Ok(());
    }
    let error = Error::failed(ErrorId::Io, format!("{} has changed while it was uploaded", file.path.display()));
    Err(error.help("run the same command again"))
}

fn append(spool: &Spool, file: &SharedFile, part: &Range<u64>) -> Script {
    Script::new("receive an upload", include_str!("append.sh")).arg(spool.path_of(file)).args([part.start, part.end])
}

fn append_uncompressed(spool: &Spool, file: &SharedFile, part: Range<u64>) -> Script {
    append(spool, file, &part).arg("cat").input(Input::FilePart(file.path.clone(), part))
}

async fn run(spool: &Spool, script: Script) -> Result<()> {
    spool.host.run(script).await.map(drop).map_err(|error| error.detail("folder", &spool.folder))
}

fn read(path: &Path, start: u64, length: u64) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; usize::try_from(length).map_err(io::Error::other)?];
    File::open(path)?.read_exact_at(&mut bytes, start).map(|()| bytes)
}
