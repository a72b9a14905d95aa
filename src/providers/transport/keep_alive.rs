//! Reads a server's `Keep-Alive` header, which says how long its connection can be reused.

use std::time::Duration;

use hyper::header::HeaderMap;

/// Subtracted from the server's timeout. The next request may travel more slowly than the last one,
/// and the server's timer may be coarse.
const MARGIN: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct KeepAlive {
    timeout: Option<Duration>,
    requests_left: Option<u32>,
}

impl KeepAlive {
    /// Reads one reply's headers. A server need not send its limits with every reply, so the
    /// strictest limits seen so far apply.
    pub fn update(&mut self, headers: &HeaderMap) {
        let values = headers.get_all("keep-alive").iter().filter_map(|value| value.to_str().ok());
        for parameter in values.flat_map(|value| value.split([',', ';'])) {
            let Some((name, number)) = parameter.split_once('=') else { continue };
            let Ok(number) = number.trim().trim_matches('"').parse::<u32>() else { continue };
            if name.trim().eq_ignore_ascii_case("timeout") {
                self.timeout = Some(lower(self.timeout, Duration::from_secs(number.into())));
            } else if name.trim().eq_ignore_ascii_case("max") {
                self.requests_left = Some(lower(self.requests_left, number));
            }
        }
        // Servers differ on whether `max` includes the request just answered, so assume it does.
        self.requests_left = self.requests_left.map(|left| left.saturating_sub(1));
    }

    /// How long after the latest request began the next may begin, or `None` if there is no limit.
    ///
    /// The server's timer cannot have started before that request reached it. Counting from the
    /// request, and not from the reply, allows for the round trip without having to measure it.
    pub fn reusable_for(&self) -> Option<Duration> {
        if self.requests_left == Some(0) {
            return Some(Duration::ZERO);
        }
        self.timeout.map(|timeout| timeout - MARGIN.min(timeout / 2))
    }
}

fn lower<T: Ord + Copy>(old: Option<T>, new: T) -> T {
    old.map_or(new, |old| old.min(new))
}
