//! Slows down a client that guesses API keys or operators' tokens.
//!
//! Failures are counted by the client's address, and never against an operator or a tenant. Once an
//! address has failed too often, each of its tries waits for a turn before it learns whether it was
//! right. A stranger may share an operator's address, as behind a proxy, and take every turn. So a
//! right credential needs no turn if it is too long to guess, or has worked from that address before.

use std::{
    collections::{HashMap, HashSet},
    hash::{BuildHasher, RandomState},
    net::{IpAddr, Ipv6Addr},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use tokio::time::{Instant, sleep_until};

const FREE_FAILURES: u32 = 10;
const FAILURE_FORGOTTEN_AFTER: Duration = Duration::from_secs(6);
const TURN_INTERVAL: Duration = Duration::from_millis(200);
/// A try that would wait longer than this for its turn is refused at once.
const MAX_WAIT: Duration = Duration::from_secs(3);
const UNGUESSABLE_LENGTH: usize = 24;
/// The most entries in each table. Any further failing addresses are counted as one.
const MAX_ENTRIES: usize = 10_000;
const OTHER_ADDRESSES: IpAddr = IpAddr::V6(Ipv6Addr::UNSPECIFIED);

#[derive(Debug, PartialEq, thiserror::Error)]
#[error(
    "too many wrong keys or tokens have come from your address; check yours, and try again in a minute"
)]
pub struct LoginLimited;

impl LoginLimited {
    /// By then, every failure has been forgotten.
    pub const RETRY_AFTER: Duration = FAILURE_FORGOTTEN_AFTER.saturating_mul(FREE_FAILURES);
}

#[derive(Default)]
pub struct LoginLimiter {
    hasher: RandomState,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    failing: HashMap<IpAddr, Failures>,
    /// A hash of each address and short credential that have worked together.
    proven: HashSet<u64>,
}

struct Failures {
    /// When all of them will have been forgotten.
    forgotten_at: Instant,
    next_turn: Instant,
    was_logged: bool,
}

impl LoginLimiter {
    /// Counts one try. `right_credential` is `None` if the client gave a wrong one. After `Ok`, the
    /// client may be told whether it was right.
    pub async fn check(
        &self,
        client: IpAddr,
        right_credential: Option<&str>,
    ) -> Result<(), LoginLimited> {
        if right_credential.is_some_and(|credential| credential.len() >= UNGUESSABLE_LENGTH) {
            return Ok(());
        }
        let client = network_of(client);
        let proof = right_credential.map(|credential| self.hasher.hash_one((client, credential)));
        let state = || self.state.lock().unwrap_or_else(PoisonError::into_inner);
        if proof.is_some_and(|proof| state().proven.contains(&proof)) {
            return Ok(());
        }
        let turn = state().take_turn(client, proof.is_none())?;
        if let Some(turn) = turn {
            sleep_until(turn).await;
        }
        match proof {
            Some(proof) => state().remember(proof),
            None if turn.is_some() => return Err(LoginLimited),
            None => {}
        }
        Ok(())
    }
}

impl State {
    /// Returns when the client's turn comes, or `None` if it needs no turn.
    fn take_turn(
        &mut self,
        mut client: IpAddr,
        has_failed: bool,
    ) -> Result<Option<Instant>, LoginLimited> {
        let now = Instant::now();
        if self.failing.len() >= MAX_ENTRIES && !self.failing.contains_key(&client) {
            self.failing.retain(|_, failures| failures.forgotten_at > now);
            if self.failing.len() >= MAX_ENTRIES {
                client = OTHER_ADDRESSES;
            }
        }
        let failures = self.failing.entry(client).or_insert(Failures {
            forgotten_at: now,
            next_turn: now,
            was_logged: false,
        });
        failures.was_logged &= failures.forgotten_at > now;
        let latest = now + LoginLimited::RETRY_AFTER;
        let after_one_more = failures.forgotten_at.max(now) + FAILURE_FORGOTTEN_AFTER;
        if has_failed {
            failures.forgotten_at = after_one_more.min(latest);
        }
        if after_one_more <= latest {
            return Ok(None);
        }
        let turn = failures.next_turn.max(now);
        if turn > now + MAX_WAIT {
            return Err(LoginLimited);
        }
        if !failures.was_logged {
            failures.was_logged = true;
            tracing::warn!(%client, "too many wrong keys or tokens have come from this address, so it is slowed down");
        }
        failures.next_turn = turn + TURN_INTERVAL;
        Ok(Some(turn))
    }

    fn remember(&mut self, proof: u64) {
        if self.proven.len() >= MAX_ENTRIES {
            self.proven.clear();
        }
        self.proven.insert(proof);
    }
}

/// One IPv6 client usually has a whole /64 to choose its address from.
fn network_of(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;

    use super::*;

    fn address(text: &str) -> IpAddr {
        text.parse().unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn after_ten_failures_a_network_gets_five_guesses_a_second_until_it_stops_for_a_minute() {
        let limiter = LoginLimiter::default();
        let began = Instant::now();
        let mut answers = Vec::new();

        for host in 0..61 {
            answers.push(limiter.check(address(&format!("2001:db8::{host}")), None).await.is_ok());
        }

        assert_eq!(answers, [vec![true; 10], vec![false; 51]].concat());
        assert_eq!(began.elapsed().as_secs(), 10);
        assert_eq!(limiter.check(address("2001:db8:1::1"), None).await, Ok(()));
        tokio::time::sleep(LoginLimited::RETRY_AFTER).await;
        assert_eq!(limiter.check(address("2001:db8::1"), None).await, Ok(()));
    }

    #[tokio::test(start_paused = true)]
    async fn a_flood_hides_a_right_guess_but_locks_out_no_long_or_proven_credential() {
        let limiter = LoginLimiter::default();
        let proxy = address("192.0.2.1");
        limiter.check(proxy, Some("proven")).await.unwrap();
        let long = "x".repeat(UNGUESSABLE_LENGTH);
        let tries = [vec![None; 27], vec![Some("guessed"), Some("proven"), Some(&long)]].concat();

        let answers =
            join_all(tries.into_iter().map(|credential| limiter.check(proxy, credential))).await;

        assert_eq!(answers[27..], [Err(LoginLimited), Ok(()), Ok(())]);
        assert_eq!(limiter.check(proxy, Some("guessed")).await, Ok(()));
    }
}
