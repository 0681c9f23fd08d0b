//! Our side of the root shell that `serve.sh` runs on a host. Requests are pipelined, and answered in order.

use std::{io::Write, time::Duration};

use russh::{Channel, ChannelMsg, ChannelReadHalf, ChannelWriteHalf, client::Msg};
use tokio::{
    io::AsyncReadExt,
    sync::{mpsc, oneshot},
};

use super::{Failure, Input, Output, Script, Stage, quote};

const HEARTBEAT: Duration = Duration::from_secs(5);

struct Request {
    kind: &'static str,
    script: Script,
    awaited: Awaited,
}

struct Awaited {
    sink: Option<std::fs::File>,
    timeout: Duration,
    reply: oneshot::Sender<Output>,
}

#[derive(Clone)]
pub struct Shell(mpsc::UnboundedSender<Request>);

impl Shell {
    /// Also returns what the login printed before the shell was ready.
    pub async fn open(channel: Channel<Msg>) -> Result<(Self, String), Failure> {
        let mark = crate::pki::random_hex(16).map_err(|error| Failure::new(Stage::Lost, error.message))?;
        let serve = format!("sh -c {} quorate {mark}", quote(include_str!("serve.sh")));
        let start =
            format!("echo \"arrived $SSH_CONNECTION\"; [ \"$(id -u)\" = 0 ] || exec sudo -n {serve}; exec {serve}\n");
        let (read, write) = channel.split();
        let started = async { write.exec(false, "sh").await.and(write.data_bytes(start).await) };
        started.await.map_err(|error| Failure::new(Stage::Lost, error.to_string()))?;
        let mut replies = Replies { read, buffer: Vec::new(), stderr: Vec::new(), mark: format!("\n{mark} ") };
        let Some((greeting, _)) = replies.until_mark(None).await else {
            return Err(Failure::new(
                Stage::Sudo,
                format!("cannot become root: {}", String::from_utf8_lossy(&replies.stderr).trim()),
            ));
        };
        let (requests, queue) = mpsc::unbounded_channel();
        let (sent, awaited) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            tokio::select! {
                _ = send(write, queue, sent) => {}
                _ = replies.deliver(awaited) => {}
            }
        });
        Ok((Self(requests), String::from_utf8_lossy(&greeting).into_owned()))
    }

    /// The kind `own` runs in the shell itself, and `run` in a subshell.
    pub async fn request(
        &self,
        kind: &'static str,
        script: Script,
        sink: Option<std::fs::File>,
    ) -> Result<Output, Failure> {
        let (reply, answer) = oneshot::channel();
        let awaited = Awaited { sink, timeout: script.timeout, reply };
        let _ = self.0.send(Request { kind, script, awaited });
        answer.await.map_err(|_| Failure::new(Stage::Lost, "the connection was lost"))
    }
}

async fn send(
    write: ChannelWriteHalf<Msg>,
    mut queue: mpsc::UnboundedReceiver<Request>,
    sent: mpsc::UnboundedSender<Awaited>,
) -> Option<()> {
    loop {
        let Ok(request) = tokio::time::timeout(HEARTBEAT, queue.recv()).await else {
            write.data_bytes(format!("{:48}", "ping")).await.ok()?;
            continue;
        };
        let Request { kind, script, awaited } = request?;
        let size = |input: &Input| match input {
            Input::Bytes(bytes) => bytes.len() as u64,
            Input::File(path) => path.metadata().map_or(0, |metadata| metadata.len()),
        };
        let (source, total, mut done) = (script.source(), script.inputs.iter().map(size).sum::<u64>(), 0);
        write.data_bytes(format!("{:48}{source}", format!("{kind} {} {total}", source.len()))).await.ok()?;
        for input in script.inputs {
            match input {
                Input::Bytes(bytes) => write.data_bytes(bytes).await.ok()?,
                Input::File(path) => {
                    let mut file = tokio::fs::File::open(path).await.ok()?;
                    loop {
                        let mut part = Vec::with_capacity(1 << 20);
                        if file.read_buf(&mut part).await.ok()? == 0 {
                            break;
                        }
                        done += part.len() as u64;
                        write.data_bytes(part).await.ok()?;
                        script.progress.iter().for_each(|progress| progress(done, total));
                    }
                }
            }
        }
        sent.send(awaited).ok()?;
    }
}

struct Replies {
    read: ChannelReadHalf,
    buffer: Vec<u8>,
    stderr: Vec<u8>,
    mark: String,
}

impl Replies {
    async fn deliver(mut self, mut queue: mpsc::UnboundedReceiver<Awaited>) -> Option<()> {
        loop {
            // An unread channel would stall the whole connection.
            let Awaited { mut sink, timeout, reply } = tokio::select! {
                biased;
                awaited = queue.recv() => awaited?,
                filled = self.fill() => { filled?; continue }
            };
            let (stdout, size) = tokio::time::timeout(timeout, self.until_mark(sink.as_mut())).await.ok()??;
            let size: usize = size.parse().ok()?;
            while self.buffer.len() < size {
                self.fill().await?;
            }
            let said: Vec<u8> = self.buffer.drain(..size).collect();
            let said = String::from_utf8_lossy(&said);
            let (stderr, status) = said.rsplit_once('\n')?;
            let _ = reply.send(Output { status: status.parse().ok()?, stdout, stderr: stderr.into() });
        }
    }

    /// What comes before the mark, unless that goes to `sink`; and the rest of the mark's line.
    async fn until_mark(&mut self, mut sink: Option<&mut std::fs::File>) -> Option<(Vec<u8>, String)> {
        let mut before = Vec::new();
        loop {
            let found = self.buffer.windows(self.mark.len()).position(|window| window == self.mark.as_bytes());
            let passed: Vec<u8> =
                self.buffer.drain(..found.unwrap_or(self.buffer.len().saturating_sub(self.mark.len()))).collect();
            match &mut sink {
                Some(sink) => sink.write_all(&passed).ok()?,
                None => before.extend(passed),
            }
            if let Some(end) = found.and_then(|_| self.buffer.iter().skip(1).position(|byte| *byte == b'\n')) {
                let line: Vec<u8> = self.buffer.drain(..end + 2).skip(self.mark.len()).collect();
                return Some((before, String::from_utf8_lossy(&line).trim().into()));
            }
            self.fill().await?;
        }
    }

    async fn fill(&mut self) -> Option<()> {
        match self.read.wait().await? {
            ChannelMsg::Data { data } => self.buffer.extend_from_slice(&data),
            ChannelMsg::ExtendedData { data, .. } => self.stderr.extend_from_slice(&data),
            ChannelMsg::Close => return None,
            _ => {}
        }
        Some(())
    }
}
