//! Keeps a credential that expires, and fetches the next one shortly before it does.

use std::{
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use anyhow::anyhow;
use tokio::{sync::Mutex, time::Instant};

/// A token is replaced this long before it expires, or at half its lifetime if that is later.
const RENEW_EARLY: Duration = Duration::from_mins(5);
/// The calls that waited for a fetch that failed share its error, and do not each fetch again.
const FAILURE_KEPT_FOR: Duration = Duration::from_secs(1);
/// A token that claims to last longer, or for ever, is replaced after this.
const LONGEST_LIFETIME: Duration = Duration::from_hours(1);

pub struct TokenCache<T> {
    state: Mutex<State<T>>,
    is_refused: AtomicBool,
}

struct State<T> {
    token: Option<Token<T>>,
    failure: Option<(Instant, String)>,
}

struct Token<T> {
    value: T,
    renew_at: Instant,
    expires_at: Instant,
}

impl<T> Default for TokenCache<T> {
    fn default() -> Self {
        Self { state: Mutex::new(State { token: None, failure: None }), is_refused: false.into() }
    }
}

impl<T: Clone> TokenCache<T> {
    /// `fetch` gives a new token and its lifetime. It is awaited only when one is needed, and by
    /// one caller at a time. If it fails, the old token is used until it expires.
    pub async fn get(
        &self,
        fetch: impl Future<Output = anyhow::Result<(T, Duration)>>,
    ) -> anyhow::Result<T> {
        let mut state = self.state.lock().await;
        if self.is_refused.swap(false, Ordering::Relaxed) {
            state.token = None;
        }
        let now = Instant::now();
        let is_due = state.token.as_ref().is_none_or(|token| token.renew_at <= now);
        let has_just_failed = state.failure.as_ref().is_some_and(|(until, _)| now < *until);
        if is_due && !has_just_failed {
            match fetch.await {
                Ok((value, lifetime)) => {
                    let lifetime = lifetime.min(LONGEST_LIFETIME);
                    let expires_at = now + lifetime;
                    let renew_at = expires_at - RENEW_EARLY.min(lifetime / 2);
                    state.token = Some(Token { value: value.clone(), renew_at, expires_at });
                    return Ok(value);
                }
                Err(error) => {
                    state.failure = Some((Instant::now() + FAILURE_KEPT_FOR, format!("{error:#}")));
                }
            }
        }
        match (&state.token, &state.failure) {
            (Some(token), _) if Instant::now() < token.expires_at => Ok(token.value.clone()),
            (_, Some((_, cause))) => Err(anyhow!("{cause}")),
            (_, None) => Err(anyhow!("the token has expired")),
        }
    }

    /// The next caller fetches a new token.
    pub fn forget(&self) {
        self.is_refused.store(true, Ordering::Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_token_is_renewed_early_and_outlives_a_failed_renewal_until_it_expires() {
        let cache = TokenCache::default();
        let offer = async |token| cache.get(async { Ok((token, Duration::from_hours(1))) }).await;
        let fail = async || cache.get(async { Err(anyhow!("down")) }).await;

        assert_eq!([offer(1).await.unwrap(), offer(2).await.unwrap()], [1, 1]);
        advance(Duration::from_mins(56)).await;
        assert_eq!(fail().await.unwrap(), 1);
        advance(Duration::from_mins(5)).await;
        assert_eq!(fail().await.unwrap_err().to_string(), "down");
        advance(FAILURE_KEPT_FOR).await;
        assert_eq!(offer(3).await.unwrap(), 3);
        cache.forget();
        assert_eq!(offer(4).await.unwrap(), 4);
    }
}
