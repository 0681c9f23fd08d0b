//! Ends a connection whose server has fallen silent.
//!
//! This wraps the stream below russh, because russh's own keepalive check does not run while russh waits to write.

use std::{
    io,
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::{Context, Poll},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    time::{Instant, Interval, MissedTickBehavior, interval_at},
};

use super::Stream;

/// The interval at which keepalives are sent to a quiet server.
pub const KEEPALIVE: Duration = Duration::from_secs(2);
pub const SILENCE_TIMEOUT: Duration = Duration::from_secs(10);
/// Silence is counted in ticks, so that time during which the controller was suspended does not count as silence.
const TICK: Duration = Duration::from_millis(500);

/// The state that a `Connection` shares with its `MonitoredStream`.
#[derive(Default)]
pub struct Liveness {
    received: AtomicBool,
    keepalives_expected: AtomicBool,
    timed_out: AtomicBool,
    closed: AtomicBool,
}

impl Liveness {
    /// Starts to enforce `SILENCE_TIMEOUT`. Call this after the login, because a server answers no keepalives before
    /// then.
    pub fn expect_keepalives(&self) {
        self.keepalives_expected.store(true, Relaxed);
    }

    pub fn close(&self) {
        self.closed.store(true, Relaxed);
    }

    pub fn has_received(&self) -> bool {
        self.received.load(Relaxed)
    }

    pub fn timed_out(&self) -> bool {
        self.timed_out.load(Relaxed)
    }
}

/// A stream that fails with `TimedOut` once the server has been silent for too long, or the connection has been closed.
pub struct MonitoredStream {
    stream: Stream,
    liveness: Arc<Liveness>,
    first_byte_within: Duration,
    ticks: Interval,
    quiet: Duration,
    write_waits: bool,
}

impl MonitoredStream {
    pub fn new(stream: Stream, liveness: Arc<Liveness>, first_byte_within: Duration) -> Self {
        let mut ticks = interval_at(Instant::now() + TICK, TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { stream, liveness, first_byte_within, ticks, quiet: Duration::ZERO, write_waits: false }
    }

    fn wait<T>(&mut self, context: &mut Context<'_>) -> Poll<io::Result<T>> {
        while self.ticks.poll_tick(context).is_ready() {
            self.quiet += TICK;
        }
        if !self.liveness.has_received() {
            self.liveness.timed_out.store(self.quiet >= self.first_byte_within, Relaxed);
        } else if self.liveness.keepalives_expected.load(Relaxed) {
            self.liveness.timed_out.store(self.quiet >= SILENCE_TIMEOUT, Relaxed);
        }
        if self.liveness.timed_out() || self.liveness.closed.load(Relaxed) {
            return Poll::Ready(Err(io::ErrorKind::TimedOut.into()));
        }
        Poll::Pending
    }
}

impl AsyncRead for MonitoredStream {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, buf: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = buf.filled().len();
        let Poll::Ready(read) = Pin::new(&mut self.stream).poll_read(context, buf) else { return self.wait(context) };
        if buf.filled().len() > before {
            self.quiet = Duration::ZERO;
            self.liveness.received.store(true, Relaxed);
        }
        Poll::Ready(read)
    }
}

impl AsyncWrite for MonitoredStream {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, buf: &[u8]) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(context, buf);
        let waited = std::mem::replace(&mut self.write_waits, written.is_pending());
        if written.is_pending() {
            return self.wait(context);
        }
        // If a full send buffer has room again, the server is alive. This matters on a link so slow that keepalives
        // queue up.
        if waited {
            self.quiet = Duration::ZERO;
        }
        written
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
