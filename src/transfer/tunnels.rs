//! Uploads a file through several tunnels of the SSH connection at once, because sshd takes only 2 MB in each round trip
//! on one channel. The tunnels lead to a listener on the host's loopback, which `open.sh` starts.

use std::{cell::Cell, io, ops::Range, time::Duration};

use futures::future::try_join_all;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    time::{sleep, timeout},
};

use super::{
    shared_file::SharedFile,
    spool::{Spool, UPLOAD_ADDRESS},
};
use crate::{
    error::{Error, ErrorId, Result},
    report::duration,
    ssh::Stream,
};

/// With 2 MB in flight on each, this many tunnels leave the limit to TCP, whose buffers hold less by default.
const TUNNELS: usize = 8;
/// A firewall on the host may drop the connection, which is then given up after this time.
const OPEN_TIMEOUT: Duration = Duration::from_secs(2);
/// The listener starts in the background, so it may refuse the first attempts.
const PAUSES: [Duration; 3] = [Duration::from_millis(10), Duration::from_millis(40), Duration::from_millis(150)];
const STALL_TIMEOUT: Duration = Duration::from_secs(60);
const CHUNK_BYTES: u64 = 256 << 10;
const MAX_LINE_BYTES: u64 = 1000;

/// Open tunnels, each of which carries one part of every file.
pub struct Tunnels {
    key: String,
    streams: Vec<BufReader<Stream>>,
}

impl Tunnels {
    /// Fails if sshd forbids forwarding, or if anything but this spool's listener answers.
    pub async fn open(spool: &Spool, key: String) -> io::Result<Self> {
        let wanted = if spool.host.session.is_far() { TUNNELS } else { 1 };
        let streams = timeout(OPEN_TIMEOUT, try_join_all((0..wanted).map(|_| open_one(spool)))).await??;
        Ok(Self { key, streams })
    }

    pub fn count(&self) -> usize {
        self.streams.len()
    }

    /// Sends the file from the offset `start` on. `progress` gets the number of the file's bytes that have been sent.
    /// Only an upload that has ended well gives the tunnels back for another.
    pub async fn send(mut self, file: &SharedFile, start: u64, progress: impl Fn(u64)) -> Result<Self> {
        let (part_bytes, sent) = ((file.bytes - start).div_ceil(self.count() as u64), Cell::new(start));
        let offset = |index: u64| file.bytes.min(start + index * part_bytes);
        let on_sent = |bytes| {
            sent.set(sent.get() + bytes);
            progress(sent.get());
        };
        let parts = self.streams.iter_mut().zip(0..);
        let parts = parts.map(|(it, index)| send_part(it, &self.key, file, offset(index)..offset(index + 1), &on_sent));
        try_join_all(parts).await?;
        Ok(self)
    }
}

async fn open_one(spool: &Spool) -> io::Result<BufReader<Stream>> {
    let connect = async || spool.host.session.forward(&UPLOAD_ADDRESS.ip().to_string(), UPLOAD_ADDRESS.port()).await;
    let mut stream = connect().await;
    for pause in PAUSES {
        if stream.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused) {
            sleep(pause).await;
            stream = connect().await;
        }
    }
    let mut stream = BufReader::new(stream?);
    let is_ours = read_line(&mut stream).await? == spool.folder;
    is_ours.then_some(stream).ok_or_else(|| io::Error::other(format!("another program listens on {UPLOAD_ADDRESS}")))
}

async fn send_part(
    stream: &mut BufReader<Stream>,
    key: &str,
    file: &SharedFile,
    part: Range<u64>,
    on_sent: impl Fn(u64),
) -> Result<()> {
    let request = format!("{key} {} {} {}\n", file.sum, part.start, part.end - part.start);
    in_time(stream.write_all(request.as_bytes())).await?;
    for start in part.clone().step_by(CHUNK_BYTES as usize) {
        let chunk = file.read_part(start..part.end.min(start + CHUNK_BYTES)).await?;
        in_time(stream.write_all(&chunk)).await?;
        on_sent(chunk.len() as u64);
    }
    match in_time(read_line(stream)).await?.as_str() {
        "done" => Ok(()),
        "" => Err(failure("the connection was closed")),
        why => Err(failure(why)),
    }
}

async fn read_line(stream: &mut BufReader<Stream>) -> io::Result<String> {
    let mut line = String::new();
    stream.take(MAX_LINE_BYTES).read_line(&mut line).await?;
    Ok(line.trim_end().into())
}

async fn in_time<T>(work: impl Future<Output = io::Result<T>>) -> Result<T> {
    let stalled = |_| failure(&format!("the host has taken nothing for {}", duration(STALL_TIMEOUT)));
    timeout(STALL_TIMEOUT, work).await.map_err(stalled)?.map_err(|_| failure("the connection was closed"))
}

fn failure(why: &str) -> Error {
    Error::failed(ErrorId::Host, why)
}
