//! Limits the bytes that one vendor's large calls upload at the same time.
//!
//! Uploads share one uplink. If too many start together, each is slow, all time out, and all are in
//! doubt. So the limit follows the speed that earlier uploads had.

use std::time::Duration;

use super::call::{Doubt, Verdict};

/// A notification up to this size is never held back.
pub const SMALL_MESSAGE: usize = 32 << 10;
/// In bytes a second. Until a faster uplink is measured, we assume one megabit a second.
const SLOWEST_UPLINK: f64 = 128.0 * 1024.0;
const HIGHEST_LIMIT: usize = 64 << 20;
/// The limit aims for uploads that take this share of `timeout`.
const TARGET_SHARE: f64 = 0.25;

pub struct UploadLimiter {
    timeout: Duration,
    limit: usize,
    in_flight: usize,
}

/// How many more bytes one claim may start to upload.
#[derive(Clone, Copy)]
pub struct UploadRoom {
    /// `None` once a notification has not fitted, so that smaller ones cannot overtake it for ever.
    bytes: Option<usize>,
    /// Whether nothing is being uploaded. One notification then fits whatever its size.
    is_idle: bool,
}

/// One large call that is in flight.
#[derive(Clone, Copy)]
pub struct Upload {
    size: usize,
    /// The bytes that were in flight when the call began, including its own.
    load: usize,
}

impl UploadLimiter {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, limit: lowest_limit(timeout), in_flight: 0 }
    }

    pub fn room(&self) -> UploadRoom {
        let bytes = Some(self.limit.saturating_sub(self.in_flight));
        UploadRoom { bytes, is_idle: self.in_flight == 0 }
    }

    /// Takes the sizes of calls that begin together. Returns an `Upload` for each large call and
    /// `None` for each small one, in the same order.
    pub fn begin(&mut self, sizes: &[usize]) -> Vec<Option<Upload>> {
        self.in_flight += sizes.iter().filter(|size| **size > SMALL_MESSAGE).sum::<usize>();
        let load = self.in_flight;
        sizes.iter().map(|&size| (size > SMALL_MESSAGE).then_some(Upload { size, load })).collect()
    }

    /// Adjusts the limit to the speed that this upload had. Only a success can raise the limit, and
    /// by no more than the upload's size.
    pub fn end(&mut self, Upload { size, load }: Upload, verdict: Verdict, took: Duration) {
        self.in_flight -= size;
        let highest = match verdict {
            Verdict::Sent => self.limit + size,
            Verdict::Doubt(Doubt::Timeout) => self.limit,
            // A quick refusal or a reset says nothing about the uplink.
            _ => return,
        };
        let bytes_a_second = load as f64 / took.as_secs_f64().max(0.001);
        let measured = (bytes_a_second * self.timeout.as_secs_f64() * TARGET_SHARE) as usize;
        self.limit = measured.min(highest).clamp(lowest_limit(self.timeout), HIGHEST_LIMIT);
    }
}

fn lowest_limit(timeout: Duration) -> usize {
    ((SLOWEST_UPLINK * timeout.as_secs_f64()) as usize).min(HIGHEST_LIMIT)
}

impl UploadRoom {
    /// For the kinds of work that upload nothing.
    pub const UNLIMITED: Self = Self { bytes: Some(usize::MAX), is_idle: true };

    /// Returns whether a notification of this size fits, and takes its room if so.
    pub fn take(&mut self, size: usize) -> bool {
        if size <= SMALL_MESSAGE {
            return true;
        }
        let is_first = std::mem::take(&mut self.is_idle);
        self.bytes = match self.bytes {
            Some(bytes) if size <= bytes || is_first => Some(bytes.saturating_sub(size)),
            _ => None,
        };
        self.bytes.is_some()
    }
}
