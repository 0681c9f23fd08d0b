//! Limits how much of an upload is in flight to a nearby server.
//!
//! OpenSSH reads everything that its 2 MB window allows, and grows its buffer by copying it for every packet. That
//! costs a quarter of a second, and gains nothing on a link that a fraction of the window already keeps busy.

use std::time::Duration;

use tokio::{sync::watch, time::timeout};

use super::connection::Connection;

/// The longest round trip at which `MAX_IN_FLIGHT` still fills a link of 1 Gbit/s.
const MAX_NEAR_ROUND_TRIP: Duration = Duration::from_millis(3);
/// Load on either side can only lengthen a round trip, so the shortest of this many pings is used.
const PINGS: usize = 4;
const MAX_IN_FLIGHT: u32 = 384 << 10;
/// Some servers adjust their window only after much of it is used. If no adjustment comes in this time, the limit is
/// lifted.
const WINDOW_TIMEOUT: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct UploadThrottle(watch::Sender<Window>);

#[derive(Default)]
struct Window {
    is_limited: bool,
    largest: u32,
    in_flight: u32,
}

impl UploadThrottle {
    pub async fn measure(&self, connection: &Connection) {
        for _ in 0..PINGS {
            self.saw_round_trip(connection.ping().await);
        }
    }

    fn saw_round_trip(&self, time: Duration) {
        self.0.send_modify(|window| window.is_limited |= time < MAX_NEAR_ROUND_TRIP);
    }

    /// Records that the server will accept `size` more bytes.
    pub fn saw_window(&self, size: u32) {
        self.0.send_modify(|window| {
            window.largest = window.largest.max(size);
            window.in_flight = window.largest - size;
        });
    }

    /// Waits until these bytes may be sent.
    pub async fn admit(&self, bytes: usize) {
        let mut window = self.0.subscribe();
        let has_room = window.wait_for(|window| !window.is_limited || window.in_flight < MAX_IN_FLIGHT);
        let in_time = timeout(WINDOW_TIMEOUT, has_room).await.is_ok();
        self.0.send_modify(|window| {
            window.is_limited &= in_time;
            window.in_flight = window.in_flight.saturating_add(bytes.try_into().unwrap_or(u32::MAX));
        });
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    fn after_a_megabyte(round_trip: Duration) -> UploadThrottle {
        let throttle = UploadThrottle::default();
        throttle.saw_round_trip(round_trip);
        throttle.saw_window(2 << 20);
        throttle.admit(1 << 20).now_or_never().unwrap();
        throttle
    }

    #[tokio::test]
    async fn only_a_near_server_is_waited_for_and_only_until_it_has_caught_up() {
        assert!(after_a_megabyte(Duration::from_millis(50)).admit(1).now_or_never().is_some());
        let near = after_a_megabyte(Duration::from_millis(1));
        assert!(near.admit(1).now_or_never().is_none());
        near.saw_window(2 << 20);
        assert!(near.admit(1).now_or_never().is_some());
    }

    #[tokio::test]
    async fn a_server_that_confirms_late_is_waited_for_once() {
        let throttle = after_a_megabyte(Duration::from_millis(1));
        throttle.admit(1 << 20).await;
        assert!(throttle.admit(1).now_or_never().is_some());
    }
}
