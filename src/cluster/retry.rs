//! Trying again while NATS is out of reach.

use std::fmt::Display;
use std::time::Duration;

use anyhow::{Result, bail};
use tracing::{debug, warn};

/// How long the server has to answer. A request to a leader that has died gets no answer at all.
pub(super) const TIMEOUT: Duration = Duration::from_secs(2);
/// How long a question waits for a word from its partition's owner.
pub(super) const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);
/// How long setting up may take, since the servers may be choosing leaders.
const START_TIMEOUT: Duration = Duration::from_secs(30);

/// Tries until it works. Nothing else can be done while NATS is out of reach.
pub(super) async fn retry_forever<T, F>(what: &str, mut attempt: impl FnMut() -> F) -> T
where
    F: Future<Output = Result<T>>,
{
    for failures in 1.. {
        match attempt().await {
            Ok(result) => return result,
            Err(error) if failures % 8 == 0 => {
                warn!("cannot {what}, and will go on trying: {error}")
            }
            Err(error) => debug!("cannot {what} yet: {error}"),
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
    unreachable!("it tries for ever")
}

/// Tries for up to [`START_TIMEOUT`], since a process that cannot start should say so.
pub(super) async fn retry_at_start<T, E: Display, F: Future<Output = Result<T, E>>>(
    what: &str,
    attempt: impl FnMut() -> F,
) -> Result<T> {
    retry_for(START_TIMEOUT, what, attempt).await
}

pub(super) async fn retry_for<T, E: Display, F: Future<Output = Result<T, E>>>(
    limit: Duration,
    what: &str,
    mut attempt: impl FnMut() -> F,
) -> Result<T> {
    let (start, mut has_warned) = (tokio::time::Instant::now(), false);
    loop {
        match attempt().await {
            Ok(result) => return Ok(result),
            Err(error) if start.elapsed() > limit => bail!("cannot {what}: {error}"),
            Err(error)
                if limit == START_TIMEOUT
                    && start.elapsed() > TIMEOUT
                    && !std::mem::replace(&mut has_warned, true) =>
            {
                tracing::info!("cannot {what} yet, and will go on trying: {error}")
            }
            Err(_) => {}
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}
