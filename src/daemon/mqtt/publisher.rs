//! Beliefs and alerts to a broker.

use std::collections::HashMap;
use std::time::Duration;

use anyhow::anyhow;
use tokio::sync::watch;
use tokio::time::Instant;
use tracing::{info, warn};

use super::broker::gone;
use super::outbox::{Outbox, Retained};
use super::refusals::Refusals;
use super::sender::{Sender, Sent, is_too_large, refusal};
use super::{Bridge, Link, Lost};
use crate::daemon::hub::{Delivery, Mailbox};
use crate::daemon::{Conversation, EngineHandle, Health, Stop, stopped};
use crate::engine::Among;
use crate::text::quoted;

/// How many messages are sent before waiting for the broker to acknowledge them.
const MOST_IN_FLIGHT: usize = 1000;
/// About how many updates are taken in at a time.
const MOST_UPDATES: usize = 100_000;
/// After sending, it pauses this long for each message, up to a limit. Updates that come meanwhile
/// merge, which leaves the broker free to bring events in.
const PAUSE: Duration = Duration::from_micros(200);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
/// The shortest and the longest wait before what was refused is tried again.
const RETRY: std::ops::Range<Duration> = Duration::from_secs(10)..Duration::from_secs(5 * 60);

pub(super) struct Publisher<'a> {
    bridge: &'a Bridge,
    engine: &'a EngineHandle,
    health: &'a watch::Sender<Health>,
    /// Both last through reconnections, so an alert during an outage is published after it.
    mailbox: Mailbox,
    outbox: Outbox<'a>,
    /// How many messages, from the front of the outbox, the broker has yet to answer for.
    in_flight: usize,
    refusals: Refusals,
    next_retry: Instant,
    retry_wait: Duration,
    /// The last connection was lost while reading back, which some brokers hang up on.
    was_reading_back: bool,
}

impl<'a> Publisher<'a> {
    pub fn new(
        bridge: &'a Bridge,
        conversation: &'a Conversation,
        mailbox: Mailbox,
        health: &'a watch::Sender<Health>,
    ) -> Self {
        let (engine, outbox) =
            (&conversation.engine, Outbox::new(bridge, conversation.renderer.precision()));
        let ((in_flight, refusals, was_reading_back), next_retry) =
            (Default::default(), Instant::now() + RETRY.start);
        Self {
            bridge,
            engine,
            health,
            mailbox,
            outbox,
            in_flight,
            refusals,
            next_retry,
            retry_wait: RETRY.start,
            was_reading_back,
        }
    }

    /// Takes in the updates that are waiting, and says whether some were lost.
    fn gather(&mut self, first: Option<Delivery>) -> bool {
        let (mut batches, mut updates, mut missed) = (Vec::new(), 0, false);
        let mut deliveries =
            first.into_iter().chain(std::iter::from_fn(|| self.mailbox.try_next()));
        while updates < MOST_UPDATES
            && let Some(delivery) = deliveries.next()
        {
            match delivery {
                Delivery::Missed(_) => missed = true,
                Delivery::Updates(batch, ..) => {
                    updates += batch.len();
                    batches.push(batch);
                }
            }
        }
        self.outbox.follow(&batches);
        missed
    }

    /// Stores that the broker may have a raised alert on some topics, or that it has none.
    async fn note(&mut self, mut topics: Vec<String>, raised: bool) -> Result<(), Lost> {
        let known = &mut self.outbox.maybe_raised;
        topics
            .retain(|topic| if raised { known.insert(topic.clone()) } else { known.remove(topic) });
        if !topics.is_empty() {
            let set = move |service: &mut crate::wire::Service| {
                topics.iter().for_each(|topic| service.dispatcher.published.set(topic, raised))
            };
            self.engine.visit(set).await?;
        }
        Ok(())
    }

    /// Empties the outbox. A message leaves it only once the broker has taken or refused it.
    async fn send(&mut self, sender: &Sender) -> Result<(), Lost> {
        while !self.outbox.messages.is_empty() {
            let count = if self.refusals.sends_singly() { 1 } else { MOST_IN_FLIGHT };
            let raising = self.outbox.messages.iter().take(count).filter(|message| message.raises);
            self.note(raising.map(|message| message.topic.clone()).collect(), true).await?;

            let mut flight = Vec::new();
            for message in self.outbox.messages.iter().take(count) {
                self.in_flight += 1;
                flight.push(self.try_send(sender, message).await?);
            }
            let mut taken = HashMap::new();
            for sent in flight {
                let refusal = refusal(sent).await?;
                let message = self.outbox.messages.pop_front().expect("it was in flight");
                self.in_flight -= 1;
                let is_first = self.refusals.settled(&message, refusal.is_some());
                let Some(cause) = refusal else {
                    taken.insert(message.topic, message.raises);
                    continue;
                };
                self.count_refusal(&message.topic, &cause);
                self.outbox.refused(message.topic, is_first && sender.retains);
            }
            self.note(
                taken.into_iter().filter(|(_, raises)| !raises).map(|(topic, _)| topic).collect(),
                false,
            )
            .await?;
        }
        Ok(())
    }

    async fn try_send(&self, sender: &Sender, message: &Retained) -> Result<Sent, Lost> {
        match self.refusals.known_refusal(message) {
            Some(cause) => Ok(Err(cause)),
            None => sender.send(&message.topic, &message.payload).await,
        }
    }

    fn count_refusal(&self, topic: &str, cause: &str) {
        warn!("cannot publish on {}: {cause}", quoted(topic));
        self.health.send_modify(|health| health.unpublished += 1);
    }

    /// A broker that refuses even this has probably not let this server publish at all.
    async fn send_status(&mut self, sender: &Sender, word: &str) -> Result<(), Lost> {
        let status =
            Retained { topic: self.bridge.topics.status(), payload: word.into(), raises: false };
        let refusal = refusal(self.try_send(sender, &status).await?).await?;
        if let Some(cause) = &refusal {
            self.refusals.settled(&status, true);
            self.count_refusal(&status.topic, cause);
        }
        let obstacle =
            refusal.map(|cause| format!("cannot publish on {}: {cause}; let this server write under its prefix, and it will try again", quoted(&status.topic)));
        self.health.send_modify(|health| health.set_obstacle("status", obstacle));
        Ok(())
    }

    /// Finds out what the broker retains of this server's topics, if it will show them. It has
    /// just been sent the status, so that must be among them.
    async fn read_back(&mut self, sender: &mut Sender) -> Result<(), Lost> {
        let mut found = (!sender.retains).then(HashMap::new);
        if sender.retains
            && sender.has_wildcards
            && !std::mem::replace(&mut self.was_reading_back, true)
        {
            let mut all = sender.read_back(self.bridge.topics.filters()).await?;
            found = all.remove(&self.bridge.topics.status()).map(|_| all);
        }
        if found.is_none() {
            info!(
                "the broker does not show what it retains, so each quiet alert is published once as cleared"
            );
        }
        self.was_reading_back = false;
        self.outbox.start_over(found);
        Ok(())
    }

    /// The broker is brought into line after connecting, after falling behind, and after a change
    /// of model. So whatever was lost in between, it ends up with the truth.
    async fn publish(
        &mut self,
        sender: &mut Sender,
        stop: &mut Stop,
        ready: impl FnOnce(),
    ) -> Result<(), Lost> {
        let stored =
            self.engine.visit(|service| service.dispatcher.published.raised.clone()).await?;
        self.outbox.maybe_raised = stored.into_iter().collect();
        self.send_status(sender, "online").await?;
        ready();
        let (mut survey, mut is_stale, mut model) = (None, true, self.engine.models());
        let mut delivery = None;
        loop {
            if Instant::now() >= self.next_retry {
                let were_refused = self.refusals.forget();
                self.retry_wait =
                    if were_refused { RETRY.end.min(2 * self.retry_wait) } else { RETRY.start };
                self.next_retry = Instant::now() + self.retry_wait;
                if were_refused {
                    is_stale = true;
                    self.send_status(sender, "online").await?;
                }
            }
            if survey.is_none() && !*stop.borrow() && std::mem::take(&mut is_stale) {
                self.send(sender).await?;
                self.read_back(sender).await?;
                survey = Some(self.engine.survey(Among::All, None));
            }
            is_stale |= self.gather(delivery.take());
            if *stop.borrow() {
                self.send(sender).await?;
                return self.send_status(sender, "offline").await;
            }
            if let Some(slices) = &mut survey {
                match slices.next().await? {
                    Some(slice) => self.outbox.restate(&slice),
                    None => {
                        self.outbox.sweep();
                        survey = None;
                    }
                }
            }
            let rest = LONGEST_PAUSE.min(PAUSE.saturating_mul(self.outbox.messages.len() as u32));
            self.send(sender).await?;
            if survey.is_none() && !is_stale {
                tokio::time::sleep(rest).await;
                tokio::select! {
                    next = self.mailbox.next() => delivery = Some(next),
                    Ok(()) = model.changed() => is_stale = true,
                    () = tokio::time::sleep_until(self.next_retry) => {}
                    () = stopped(stop) => {}
                }
            }
        }
    }
}

impl Link for Publisher<'_> {
    const JOB: &'static str = "publishing";

    async fn session(&mut self, stop: &mut Stop, ready: impl FnOnce()) -> Result<(), Lost> {
        let (mut sender, mut pump) = tokio::select! {
            connection = Sender::connect(self.bridge) => connection?,
            () = stopped(stop) => return Ok(()),
        };
        let Bridge { topics, broker, .. } = self.bridge;
        info!("publishing under {} at {}", topics.prefix.0, broker.location);

        // Publishing comes first, so that it sees every answer that came before the end.
        let lost = tokio::select! {
            biased;
            published = self.publish(&mut sender, stop, ready) => {
                sender.disconnect().await;
                let lost = pump.join_next().await;
                if !matches!(published, Err(Lost::Link(_))) {
                    return published;
                }
                lost
            }
            lost = pump.join_next() => lost,
        };
        let lost = lost.expect("it was spawned").map_err(gone)?;
        let (in_flight, too_large) = (std::mem::take(&mut self.in_flight), is_too_large(&lost));
        Err(match self.refusals.lost(in_flight, self.outbox.messages.front(), too_large) {
            true if too_large => Lost::Message(anyhow!("a message is too large for it")),
            true => Lost::Message(lost.into()),
            false => gone(lost),
        })
    }
}

impl Drop for Publisher<'_> {
    fn drop(&mut self) {
        self.gather(None);
        let is_alert = |message: &&Retained| self.bridge.topics.is_alert(&message.topic);
        if let changes @ 1.. = self.outbox.messages.iter().filter(is_alert).count() {
            warn!(
                "{changes} changes of alerts were not published; the next start publishes how each alert then stands"
            );
        }
    }
}
