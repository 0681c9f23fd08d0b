//! Work that runs beside other work, and that nobody waits for.

use std::future::pending;

/// Returns the result of `work`. `background` is polled before `work` each time, and is dropped if it has not ended by then.
pub async fn with_background<T>(background: impl Future, work: impl Future<Output = T>) -> T {
    let background = async {
        background.await;
        pending().await
    };
    tokio::select! {
        biased;
        never = background => never,
        result = work => result,
    }
}
