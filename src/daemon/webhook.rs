//! Posting changes of alerts to a URL, one at a time and in order.
//!
//! The URL is a secret, so no message here has any of it.

use std::time::Duration;

use anyhow::{Context, Result};
use reqwest::header::{CONTENT_TYPE, RETRY_AFTER};
use reqwest::{Client, Response, Url, redirect};
use tracing::{info, warn};

use super::{EngineHandle, Stop, Stopped, stopped};
use crate::service::Notification;

/// The shortest and the longest wait before trying again, unless the receiver asks for more.
const BACK_OFF: std::ops::Range<Duration> = Duration::from_millis(250)..Duration::from_secs(30);
const LONGEST_ASKED_WAIT: Duration = Duration::from_secs(3600);
const TIMEOUT: Duration = Duration::from_secs(10);
/// How often a body that the receiver finds fault with is tried, before it makes way for the others.
const TRIES_OF_A_BAD_BODY: u32 = 6;

#[derive(Clone, derive_more::Debug)]
#[debug("Webhook")]
pub struct Webhook {
    client: Client,
    url: Url,
}

impl Webhook {
    pub fn new(url: &str) -> Result<Self> {
        let url = url.trim_start_matches('\u{feff}').trim();
        anyhow::ensure!(
            !url.contains(char::is_whitespace),
            "the webhook must be one URL, with no spaces"
        );
        let url = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let url = url.context("the webhook must be a URL that starts with https:// or http://")?;
        #[allow(
            deprecated,
            reason = "the clients for MQTT and NATS use ring, and one library is enough"
        )]
        let provider = rustls::crypto::ring::default_provider();
        _ = provider.install_default();
        let client = Client::builder()
            .redirect(redirect::Policy::none())
            .timeout(TIMEOUT)
            .user_agent(concat!("beliefd/", env!("CARGO_PKG_VERSION")));
        // A proxy would see a plain URL whole, and plain HTTP needs no certificates.
        let client =
            if url.scheme() == "http" { client.no_proxy().tls_certs_only([]) } else { client };
        Ok(Self { client: client.build().context("cannot set the webhook up")?, url })
    }

    /// Posts a change until it is taken or must be given up, and says which. Before each further try,
    /// `pause` is told how long to wait, and may call it off.
    pub async fn deliver<F: Future<Output = Option<()>>>(
        &self,
        change: &Notification,
        pause: impl Fn(Duration) -> F,
    ) -> Option<bool> {
        let (mut wait, mut refusals) = (BACK_OFF.start, 0);
        loop {
            let request =
                self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
            let (cause, asked) = match request.body(change.body.to_string()).send().await {
                Ok(response) if response.status().is_success() => {
                    if wait > BACK_OFF.start {
                        info!("the webhook takes changes again");
                    }
                    return Some(true);
                }
                Ok(response) => {
                    refusals += u32::from([400, 413, 422].contains(&response.status().as_u16()));
                    let hint = if response.status().is_redirection() {
                        ", and no redirect is followed"
                    } else {
                        ""
                    };
                    (format!("it answered {}{hint}", response.status()), retry_after(&response))
                }
                Err(error) if error.is_timeout() => {
                    (format!("it gave no answer in {TIMEOUT:?}"), None)
                }
                Err(error) => {
                    (anyhow::Error::new(error.without_url()).root_cause().to_string(), None)
                }
            };
            if refusals == TRIES_OF_A_BAD_BODY {
                warn!(
                    "dropped the change {:016x}, which the webhook keeps refusing: {cause}",
                    change.id
                );
                return Some(false);
            }
            let time = asked.unwrap_or_default().clamp(wait, LONGEST_ASKED_WAIT);
            warn!("cannot post to the webhook: {cause}; trying again in {time:?}");
            pause(time).await?;
            wait = BACK_OFF.end.min(2 * wait);
        }
    }

    /// Empties an engine's queue. Once told to stop, it goes on only while that works.
    pub async fn run(self, engine: EngineHandle, stop: Stop) -> Result<(), Stopped> {
        let pause = |time| {
            let mut stop = stop.clone();
            async move { tokio::time::timeout(time, stopped(&mut stop)).await.err().map(drop) }
        };
        let (mut any, mut settled) = (engine.has_notifications.clone(), None);
        loop {
            let is_stopping = *stop.borrow();
            // A visit ends once all before it is stored, so nothing is posted that a crash could undo.
            let next = engine.visit(move |service| {
                let queue = &mut service.dispatcher.notifications;
                settled.into_iter().for_each(|(id, was_delivered)| queue.settle(id, was_delivered));
                queue.waiting().next().cloned()
            });
            settled = match next.await? {
                Some(change) => match self.deliver(&change, pause).await {
                    Some(was_delivered) => Some((change.id, was_delivered)),
                    None => return Ok(()),
                },
                None if is_stopping => return Ok(()),
                None => {
                    let mut stop = stop.clone();
                    tokio::select! {
                    is_open = async { any.wait_for(|any| *any).await.is_ok() } => is_open.then_some(()).ok_or(Stopped)?,
                    () = stopped(&mut stop) => {}
                    }
                    None
                }
            };
        }
    }
}

/// It is a number of seconds, or a date.
fn retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let until = || {
        jiff::fmt::rfc2822::parse(text)
            .ok()?
            .timestamp()
            .duration_since(jiff::Timestamp::now())
            .try_into()
            .ok()
    };
    text.parse().ok().map(Duration::from_secs).or_else(until)
}
