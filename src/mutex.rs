//! Locking without a panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// No value behind our locks is ever half-updated, so one that a panic has poisoned is still good.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
