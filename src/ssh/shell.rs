//! The controller's half of the protocol in `shell.sh`: a task that sends requests and heartbeats, and reads replies.

use std::{
    io::{self, SeekFrom},
    sync::{
        Arc, LazyLock, Mutex, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use bytes::{Buf, Bytes, BytesMut};
use tokio::{
    fs::File,
    io::{AsyncRead, AsyncReadExt, AsyncSeekExt, AsyncWriteExt, ReadHalf, WriteHalf},
    sync::{mpsc, oneshot, watch},
    time::timeout,
};

use super::{
    Failure, FailureKind, Input, Output, Stream,
    connection::Connection,
    failure::reason,
    request::{Encoder, Request, quote_on_one_line, quote_program},
};
use crate::{mutex::locked, random, report};

/// The watchdog on the host ends the shell after six missed heartbeats.
const HEARTBEAT: Duration = Duration::from_secs(5);
const CHUNK: usize = 256 << 10;
/// The most bytes of a script's output that are kept in memory.
const MAX_OUTPUT: usize = 64 << 20;
/// How long the end of a run waits for a shell that may hold the lock, and for any other shell.
const UNLOCK_TIMEOUT: Duration = Duration::from_secs(2);
const LEAVE_TIMEOUT: Duration = Duration::from_millis(250);

/// Becomes true at the end of the run. The task of each shell has a receiver for as long as it lives.
static RUN_HAS_ENDED: LazyLock<watch::Sender<bool>> = LazyLock::new(Default::default);

/// Frees every lock and ends every shell. Call this before the process exits, because behind a gateway a shell can
/// outlive its connection. A shell that is busy or silent is left to its watchdog.
pub async fn end_all_shells() {
    RUN_HAS_ENDED.send_replace(true);
    RUN_HAS_ENDED.closed().await;
}

async fn end_of_run(mut has_ended: watch::Receiver<bool>) {
    let _ = has_ended.wait_for(|has_ended| *has_ended).await;
}

/// The first line for the root shell. It clears the host's environment, and leaves the process group that sudo kills
/// when its terminal hangs up. The first folder of the PATH exists only on a host with a `bin_dir` of its own.
const DETACH: &str = concat!(
    "PATH=/etc/quorate/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin; ",
    r#"env -i PATH="$PATH" HOME=/root LC_ALL=C setsid sh -c 'nl=${IFS#??}; read -r line && eval "$line"' quorate; "#,
    "exit\n"
);

type Reply = oneshot::Sender<Result<Output, Failure>>;

/// A request whose reply is still to come.
struct Pending {
    request: Request,
    reply: Reply,
    /// The time at which input or output of the request was last transferred.
    last_progress: Arc<Mutex<Instant>>,
}

enum Queued {
    Request(Box<Request>, Reply),
    Leave,
}

pub struct Shell {
    requests: mpsc::UnboundedSender<Queued>,
    lost: Arc<OnceLock<Failure>>,
    may_hold_lock: Arc<AtomicBool>,
    /// The least time that any request has taken.
    round_trip: Mutex<Duration>,
    /// Each call has a receiver of this until its reply has come.
    calls: watch::Sender<()>,
}

impl Shell {
    /// Starts the protocol. `stream` must lead to a root `sh` that is about to evaluate one line.
    pub fn start(stream: Stream, connection: Option<Arc<Connection>>) -> Result<Self, Failure> {
        let mark = random::hex::<16>()? + "\n";
        let (requests, mut queued) = mpsc::unbounded_channel();
        let lost = Arc::new(OnceLock::new());
        let may_hold_lock = Arc::<AtomicBool>::default();
        let (round_trip, calls) = (Mutex::new(Duration::MAX), watch::Sender::default());
        let shell = Self { requests, lost: lost.clone(), may_hold_lock: may_hold_lock.clone(), round_trip, calls };
        let has_ended = RUN_HAS_ENDED.subscribe();
        tokio::spawn(async move {
            let (from_host, to_host) = tokio::io::split(stream);
            let (sent, mut pending) = mpsc::unbounded_channel();
            let mut replies = Replies { from_host, mark: mark.clone(), buffer: BytesMut::new(), current: None };
            let serve = async {
                tokio::try_join!(send_all(to_host, &mark, &mut queued, sent), replies.read_all(&mut pending))?;
                replies.await_leaving().await;
                Ok(())
            };
            let give_up = async {
                end_of_run(has_ended.clone()).await;
                tokio::time::sleep(if may_hold_lock.load(Relaxed) { UNLOCK_TIMEOUT } else { LEAVE_TIMEOUT }).await;
            };
            let done: Result<(), Failure> = tokio::select! {
                done = serve => done,
                () = give_up => Ok(()),
            };
            // Callers wake up when the queues are dropped, so the failure must be stored before that.
            if let Err(failure) = done {
                let _ = lost
                    .set(connection.as_ref().and_then(|connection| connection.timeout_failure()).unwrap_or(failure));
                // The lock is lost with the shell, so the tunnels over this connection must end too.
                connection.inspect(|connection| connection.close());
            }
        });
        Ok(shell)
    }

    pub async fn call(&self, request: Request) -> Result<Output, Failure> {
        if request.arguments.iter().map(String::as_str).chain(request.script.as_deref()).any(|word| word.contains('\0'))
        {
            return Err(Failure::new(FailureKind::Lost, format!("an argument of `{}` holds a NUL byte", request.name)));
        }
        self.lost().map_or(Ok(()), Err)?;
        let (reply, replied) = oneshot::channel();
        let _ = self.requests.send(Queued::Request(request.into(), reply));
        let (began, _call) = (Instant::now(), self.calls.subscribe());
        let output = replied.await.unwrap_or_else(|_| Err(self.lost().unwrap_or_else(closed)))?;
        let mut round_trip = locked(&self.round_trip);
        *round_trip = began.elapsed().min(*round_trip);
        Ok(output)
    }

    pub fn leave(&self) {
        let _ = self.requests.send(Queued::Leave);
    }

    pub async fn await_idle(&self) {
        self.calls.closed().await;
    }

    pub fn round_trip(&self) -> Duration {
        *locked(&self.round_trip)
    }

    /// Makes the end of the run wait longer for this shell.
    pub fn expect_lock(&self) {
        self.may_hold_lock.store(true, Relaxed);
    }

    /// Marks the session as lost, so that every later call fails with the same failure.
    pub fn mark_lost(&self, failure: Failure) -> Failure {
        self.lost.get_or_init(|| failure).clone()
    }

    pub fn lost(&self) -> Option<Failure> {
        self.lost.get().cloned()
    }
}

fn closed() -> Failure {
    Failure::new(FailureKind::Lost, "the connection was closed")
}

async fn send_all(
    mut to_host: WriteHalf<Stream>,
    mark: &str,
    queued: &mut mpsc::UnboundedReceiver<Queued>,
    sent: mpsc::UnboundedSender<Pending>,
) -> Result<(), Failure> {
    let (program, mut encoder) = (quote_program(include_str!("shell.sh")), Encoder::default());
    send(&mut to_host, format!("{DETACH}eval {program}\nbegin {}\n", quote_on_one_line(&[mark])).as_bytes()).await?;
    loop {
        let next = tokio::select! {
            biased;
            () = end_of_run(RUN_HAS_ENDED.subscribe()) => Ok(None),
            next = timeout(HEARTBEAT, queued.recv()) => next,
        };
        let (mut request, reply) = match next {
            Ok(Some(Queued::Request(request, reply))) => (*request, reply),
            Ok(Some(Queued::Leave) | None) => {
                drop(sent);
                return send(&mut to_host, b"leave\n").await;
            }
            Err(_) => {
                send(&mut to_host, b"\n").await?;
                continue;
            }
        };
        let line = encoder.encode(&request);
        let (inputs, progress) = (std::mem::take(&mut request.inputs), request.progress.take());
        let last_progress = Arc::new(Mutex::new(Instant::now()));
        let _ = sent.send(Pending { request, reply, last_progress: last_progress.clone() });
        send(&mut to_host, line.as_bytes()).await?;

        let (mut done, total) = (0, inputs.iter().map(Input::size).sum());
        for input in inputs {
            send_input(&mut to_host, input, |bytes| {
                done += bytes;
                *locked(&last_progress) = Instant::now();
                progress.as_ref().inspect(|progress| progress(done, total));
            })
            .await?;
        }
        if total > 0 {
            send(&mut to_host, b"\n").await?;
        }
    }
}

async fn send(to_host: &mut WriteHalf<Stream>, bytes: &[u8]) -> Result<(), Failure> {
    to_host.write_all(bytes).await.map_err(|_| closed())
}

/// Sends one input. The host expects all of its bytes, so a file that has become shorter ends the session.
async fn send_input(
    to_host: &mut WriteHalf<Stream>,
    input: Input,
    mut on_sent: impl FnMut(u64),
) -> Result<(), Failure> {
    let name = if let Input::FilePart(path, _) = &input { path.display().to_string() } else { "the input".into() };
    let unreadable =
        |error: io::Error| Failure::new(FailureKind::Lost, format!("cannot read {name}: {}", reason(&error)));
    let (mut left, mut chunk) = (input.size(), Vec::new());
    let mut source: Box<dyn AsyncRead + Send + Unpin> = match input {
        Input::Bytes(bytes) => Box::new(io::Cursor::new(bytes)),
        Input::FilePart(path, range) => {
            let mut file = File::open(path).await.map_err(unreadable)?;
            file.seek(SeekFrom::Start(range.start)).await.map_err(unreadable)?;
            Box::new(file)
        }
    };
    while left > 0 {
        let length = left.min(CHUNK as u64);
        chunk.resize(length as usize, 0);
        source.read_exact(&mut chunk).await.map_err(unreadable)?;
        send(to_host, &chunk).await?;
        left -= length;
        on_sent(length);
    }
    Ok(())
}

struct Replies {
    from_host: ReadHalf<Stream>,
    mark: String,
    buffer: BytesMut,
    /// The reply channel of the current request. It is kept here so that an error does not drop it, which would wake
    /// the caller before the failure is stored.
    current: Option<Reply>,
}

impl Replies {
    async fn read_all(&mut self, pending: &mut mpsc::UnboundedReceiver<Pending>) -> Result<(), Failure> {
        loop {
            let next = tokio::select! {
                biased;
                next = pending.recv() => next,
                // Between requests, only the end of the connection or the output of a login script can arrive.
                filled = self.fill() => {
                    filled?;
                    self.buffer.clear();
                    continue;
                }
            };
            let Some(Pending { request, reply, last_progress }) = next else { return Ok(()) };
            self.current = Some(reply);
            let outcome = self.read_one(request, &last_progress).await?;
            self.current.take().map(|reply| reply.send(outcome));
        }
    }

    /// Waits for the reply to `leave`, or for the end of the connection.
    async fn await_leaving(&mut self) {
        while memchr::memmem::find(&self.buffer, self.mark.as_bytes()).is_none() {
            self.buffer.advance(self.buffer.len().saturating_sub(self.mark.len()));
            if self.fill().await.is_err() {
                return;
            }
        }
    }

    /// Reads the reply to one request. The inner failure affects only this request, and the outer failure ends the
    /// session.
    async fn read_one(
        &mut self,
        mut request: Request,
        last_progress: &Mutex<Instant>,
    ) -> Result<Result<Output, Failure>, Failure> {
        *locked(last_progress) = Instant::now();
        let mut saved = Ok(());
        let mut stdout = Vec::new();
        if let Some(mut sink) = request.sink.take() {
            while let Some(chunk) = self.next_chunk(&request, last_progress).await? {
                if saved.is_ok() {
                    saved = sink.write_all(&chunk).await;
                }
                *locked(last_progress) = Instant::now();
            }
            saved = saved.and(sink.flush().await);
        } else {
            stdout = self.read_to_mark(&request, last_progress).await?;
        }
        let trailer = self.read_to_mark(&request, last_progress).await?;
        let (status, stderr) = String::from_utf8_lossy(&trailer)
            .split_once(' ')
            .and_then(|(status, stderr)| Some((status.parse().ok()?, stderr.to_owned())))
            .ok_or_else(|| Failure::new(FailureKind::Lost, format!("the reply to `{}` is garbled", request.name)))?;
        request.entry.finish(status);
        Ok(saved
            .map(|()| Output { status, stdout, stderr })
            .map_err(|error| Failure::new(FailureKind::Lost, format!("cannot save the download: {}", reason(&error)))))
    }

    /// Returns all the bytes before the next mark, and consumes the mark.
    async fn read_to_mark(&mut self, request: &Request, last_progress: &Mutex<Instant>) -> Result<Vec<u8>, Failure> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.next_chunk(request, last_progress).await? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_OUTPUT {
                let most = report::bytes(MAX_OUTPUT as u64);
                return Err(Failure::new(FailureKind::Lost, format!("`{}` printed more than {most}", request.name)));
            }
        }
        Ok(bytes)
    }

    /// Returns some of the bytes before the next mark. At the mark, consumes it and returns `None`.
    async fn next_chunk(
        &mut self,
        request: &Request,
        last_progress: &Mutex<Instant>,
    ) -> Result<Option<Bytes>, Failure> {
        loop {
            let length = match memchr::memmem::find(&self.buffer, self.mark.as_bytes()) {
                Some(0) => {
                    self.buffer.advance(self.mark.len());
                    return Ok(None);
                }
                Some(start) => start,
                // The tail may be the beginning of a mark.
                None => self.buffer.len().saturating_sub(self.mark.len()),
            };
            if length > 0 {
                return Ok(Some(self.buffer.split_to(length).freeze()));
            }
            let left = request.timeout.saturating_sub(locked(last_progress).elapsed());
            if left.is_zero() {
                let message = format!("`{}` did not end in {}", request.name, report::duration(request.timeout));
                return Err(Failure::new(FailureKind::Lost, message).help("look for a hung disk or mount on the host"));
            }
            timeout(left, self.fill()).await.unwrap_or(Ok(()))?;
        }
    }

    async fn fill(&mut self) -> Result<(), Failure> {
        self.buffer.reserve(CHUNK / 4);
        match self.from_host.read_buf(&mut self.buffer).await {
            Ok(1..) => Ok(()),
            _ => Err(closed()),
        }
    }
}
