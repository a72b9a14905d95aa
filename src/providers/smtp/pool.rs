//! Keeps idle SMTP sessions for later calls, and ends those that stay unused.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError, Weak},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::session::Session;

const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

pub struct Pool {
    idle_timeout: Duration,
    idle: Mutex<IdleSessions>,
}

#[derive(Default)]
struct IdleSessions {
    /// With the time at which each became idle. The most recently used is last.
    sessions: Vec<(Instant, Session)>,
    /// Whether the task that ends unused sessions is running.
    has_sweeper: bool,
}

impl Pool {
    pub fn new(idle_timeout: Duration) -> Arc<Self> {
        Arc::new(Self { idle_timeout, idle: Mutex::default() })
    }

    pub fn take(&self) -> Option<Session> {
        loop {
            let (since, mut session) = self.idle().sessions.pop()?;
            if since.elapsed() < self.idle_timeout && !session.wire.has_unread_input() {
                return Some(session);
            }
            session.wire.quit();
        }
    }

    pub fn put(self: &Arc<Self>, session: Session) {
        if self.idle_timeout.is_zero() {
            return session.wire.quit();
        }
        let mut idle = self.idle();
        idle.sessions.push((Instant::now(), session));
        if !idle.has_sweeper {
            idle.has_sweeper = true;
            tokio::spawn(sweep_until_empty(Arc::downgrade(self)));
        }
    }

    /// Returns whether any session is left.
    fn sweep(&self) -> bool {
        let mut idle = self.idle();
        let expired =
            idle.sessions.partition_point(|(since, _)| since.elapsed() >= self.idle_timeout);
        idle.sessions.drain(..expired).for_each(|(_, session)| session.wire.quit());
        idle.has_sweeper = !idle.sessions.is_empty();
        idle.has_sweeper
    }

    fn idle(&self) -> MutexGuard<'_, IdleSessions> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        self.idle().sessions.drain(..).for_each(|(_, session)| session.wire.quit());
    }
}

async fn sweep_until_empty(pool: Weak<Pool>) {
    loop {
        sleep(SWEEP_INTERVAL).await;
        if !pool.upgrade().is_some_and(|pool| pool.sweep()) {
            return;
        }
    }
}
