//! Events from a broker, each acknowledged once it is stored.

use std::sync::Arc;

use anyhow::anyhow;
use rumqttc::{
    AckMode, AsyncClient, Event, EventLoop, MqttOptions, Packet, PersistedAckMode,
    PersistedSession, Publish, QoS, RetainForwardRule, SessionStore, SessionStoreError,
    SessionStoreKey, SubscribeFilterInput, SubscribeReasonCode,
};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;
use tracing::{info, warn};

use super::broker::{Connected, connect, gone};
use super::{Bridge, Link, Lost};
use crate::daemon::hub::Mailbox;
use crate::daemon::{Conversation, Stop, stopped};
use crate::hash::stable_hash;
use crate::service::{Delivery, Receipts};
use crate::text::quoted;
use crate::wire::{Bounds, Message, Parser, Rights};

/// How long the broker keeps the session, and queues for it, while nobody is connected.
const SESSION_SECONDS: u32 = 30 * 24 * 3600;

/// How many messages the broker may have unacknowledged. The receipts must cover them all.
const UNACKNOWLEDGED: u16 = (Receipts::KEPT / 2) as u16;

/// How many messages make a batch, and how many bytes may wait for their turn.
const BATCH_MESSAGES: usize = 4096;
const WAITING_BYTES: usize = 16 << 20;

type Arrival = (Publish, OwnedSemaphorePermit);

pub(super) struct Intake<'a> {
    bridge: &'a Bridge,
    conversation: &'a Conversation,
    mailbox: Mailbox,
    parser: Parser,
}

impl<'a> Intake<'a> {
    pub fn new(bridge: &'a Bridge, conversation: &'a Conversation) -> Self {
        let mailbox = conversation.engine.hub.join();
        Self { bridge, conversation, mailbox, parser: Parser::default() }
    }

    /// A state that has had no session must not inherit one, whose queue was another state's. But
    /// mosquitto saves a session only if its last connection asked to resume, so that takes two.
    async fn open(&self, is_first: bool) -> Result<Connected, Lost> {
        if is_first {
            let (client, mut events, _) = connect(self.options(false)).await?;
            client.disconnect().await.map_err(gone)?;
            while events.poll().await.is_ok() {}
        }
        Ok(connect(self.options(true)).await?)
    }

    fn options(&self, resume: bool) -> MqttOptions {
        let mut options = self.bridge.broker.options();
        // A broker drops a larger message without a word, so this is well over the line's limit.
        let largest = self.conversation.line_limit + WAITING_BYTES;
        options.set_max_packet_size(Some(largest.min(0x0fff_ffff) as u32));
        options.set_ack_mode(AckMode::Manual).set_receive_maximum(Some(UNACKNOWLEDGED));
        options.set_clean_start(!resume).set_session_expiry_interval(Some(SESSION_SECONDS));
        if resume {
            options.set_session_store(NothingInFlight(options.client_id()));
        }
        options
    }

    /// Notes the filters that the session may have.
    async fn note(&self, filters: &[String], afresh: bool) -> Result<(), Lost> {
        let note = serde_json::to_string(filters).expect("strings serialise");
        let engine = &self.conversation.engine;
        Ok(engine.visit(move |s| s.dispatcher.receipts.set_note(note, afresh)).await?)
    }

    /// Drops the `stale` filters first, since one could overlap a new one.
    async fn subscribe(&self, client: &AsyncClient, stale: &[String]) -> Result<(), Lost> {
        for filter in stale {
            let request = client.unsubscribe_tracked(filter.as_str()).await.map_err(gone)?;
            request.wait_async().await.map_err(gone)?;
        }
        let filters = self.filters();
        let requests = filters.iter().map(|filter| {
            let request = SubscribeFilterInput::new(filter, QoS::AtLeastOnce);
            request.retain_forward_rule(RetainForwardRule::OnNewSubscribe)
        });
        let request = client.subscribe_many_tracked(requests).await.map_err(gone)?;
        let granted = request.wait_async().await.map_err(gone)?;
        for (filter, code) in filters.iter().zip(granted.return_codes) {
            let filter = quoted(filter);
            match code {
                SubscribeReasonCode::Success(QoS::AtMostOnce) => warn!(
                    "the broker grants only QoS 0 on {filter}, so messages are lost while this server is away, or if it crashes"
                ),
                SubscribeReasonCode::Success(_) => {}
                code => {
                    return Err(Lost::Refused(anyhow!(
                        "it refused the filter {filter} with {code:?}"
                    )));
                }
            }
        }
        self.note(&filters, false).await?;
        info!("subscribed to {} at {}", filters.join(", "), self.bridge.broker.location);
        Ok(())
    }

    fn filters(&self) -> Vec<String> {
        self.bridge.patterns.iter().map(super::Pattern::filter).collect()
    }

    /// Applies some messages, and returns once all that they changed is stored.
    async fn apply(&mut self, messages: &[Arrival]) -> Result<(), Lost> {
        let Conversation { engine, line_limit, .. } = self.conversation;
        let (mut parcel, mut topics) = (engine.new_parcel(self.mailbox.client), Vec::new());
        let batch = &mut parcel.batch;
        (batch.rights, batch.bounds, batch.arrival) =
            (Rights::Events, Bounds::LARGE, crate::clock::nanos());
        for (message, _) in messages {
            let topic = str::from_utf8(&message.topic).unwrap_or_default();
            let named = self.bridge.patterns.iter().find_map(|pattern| pattern.read(topic));
            let Some(named) = named.filter(|_| !self.bridge.topics.is_ours(topic)) else {
                continue;
            };
            let id = message.pkid.to_le_bytes();
            let digest = (message.qos != QoS::AtMostOnce).then(|| {
                // The zeros spread the last bytes, so that like messages get far apart digests.
                stable_hash(
                    [topic.as_bytes(), &[0], &message.payload, &id, &[0; 8]].into_iter().flatten(),
                )
            });
            let (payload, retained) = (&*message.payload, message.retain);
            let delivery = digest.map(|digest| Delivery { digest, resent: message.dup });
            let message =
                Message { topic, key: named.key, node: named.node, payload, delivery, retained };
            topics.resize(self.parser.add_message(batch, &message, *line_limit), topic);
        }

        while !parcel.batch.is_finished() {
            parcel = engine.submit(parcel).await?.await.map_err(|_| Lost::Engine)?;
            for (line, rejection) in parcel.batch.rejections() {
                warn!("rejected a message on {}: {rejection}", quoted(topics[line as usize - 1]));
            }
        }
        Ok(())
    }
}

impl Link for Intake<'_> {
    const JOB: &'static str = "taking events";
    async fn session(&mut self, stop: &mut Stop, ready: impl FnOnce()) -> Result<(), Lost> {
        let engine = &self.conversation.engine;
        let note = engine.visit(|s| s.dispatcher.receipts.note().to_owned()).await?;
        let (filters, mut stale) =
            (self.filters(), serde_json::from_str::<Vec<String>>(&note).unwrap_or_default());
        let (client, events, granted) = tokio::select! {
            connection = self.open(note.is_empty()) => connection?,
            () = stopped(stop) => return Ok(()),
        };
        let expiry =
            granted.properties.as_ref().and_then(|granted| granted.session_expiry_interval);
        if let Some(seconds @ ..SESSION_SECONDS) = expiry {
            warn!(
                "the broker keeps the session for only {seconds} s, so messages are lost if this server is away for longer"
            );
        }
        if !granted.session_present && !note.is_empty() {
            warn!("the broker has lost the session, and any messages that it had queued for it");
        }
        stale.retain(|filter| granted.session_present && !filters.contains(filter));
        self.note(&[filters, stale.clone()].concat(), !granted.session_present).await?;

        let (sender, mut arrivals) = mpsc::unbounded_channel();
        let mut pumping = JoinSet::new();
        pumping.spawn(pump(events, sender));
        // The queue comes before the answer to a subscription, so it is taken in meanwhile.
        let subscriber = Self::new(self.bridge, self.conversation);
        let subscribing = async { subscriber.subscribe(&client, &stale).await.map(|()| ready()) };
        let taking = async {
            let mut messages = Vec::new();
            loop {
                tokio::select! {
                    biased;
                    () = stopped(stop), if !arrivals.is_closed() => arrivals.close(),
                    count = arrivals.recv_many(&mut messages, BATCH_MESSAGES) => if count == 0 {
                        return Ok(());
                    },
                }
                self.apply(&messages).await?;
                messages.drain(..).for_each(|(message, _)| _ = client.try_ack(&message));
            }
        };
        let subscribing = async {
            match subscribing.await {
                // The pump knows why, and what has arrived is still to be applied.
                Err(Lost::Link(_)) => Ok(()),
                other => other,
            }
        };
        tokio::try_join!(subscribing, taking)?;
        _ = client.disconnect().await;
        let lost = pumping.join_next().await.expect("it was spawned").map_err(gone)?;
        if *stop.borrow() { Ok(()) } else { Err(lost) }
    }
}

/// Drives the connection until it ends. While too much is waiting it reads no more.
async fn pump(mut events: EventLoop, arrivals: mpsc::UnboundedSender<Arrival>) -> Lost {
    let room = Arc::new(Semaphore::new(WAITING_BYTES));
    loop {
        match events.poll().await {
            Ok(Event::Incoming(Packet::Publish(message))) => {
                let bytes = size_of::<Arrival>() + message.topic.len() + message.payload.len();
                let room = room.clone().acquire_many_owned(bytes.min(WAITING_BYTES) as u32).await;
                // After a stop it goes unacknowledged, and so comes again.
                _ = arrivals.send((message, room.expect("it is never closed")));
            }
            Ok(_) => {}
            Err(error) => return gone(error),
        }
    }
}

/// The client's side of a session that only receives, which is always empty. Without one, the
/// library would not let a new process change a resumed session's subscriptions.
#[derive(Debug)]
struct NothingInFlight(String);

type Stored<'a, T> =
    std::pin::Pin<Box<dyn Future<Output = Result<T, SessionStoreError>> + Send + 'a>>;

impl SessionStore for NothingInFlight {
    fn load<'a>(&'a self, _: &'a SessionStoreKey) -> Stored<'a, Option<PersistedSession>> {
        Box::pin(std::future::ready(Ok(Some(PersistedSession {
            format_version: 1,
            client_id: self.0.clone(),
            clean_start: false,
            session_expiry_interval: Some(SESSION_SECONDS),
            outgoing_inflight_upper_limit: None,
            ack_mode: PersistedAckMode::Manual,
            last_pkid: 0,
            last_puback: 0,
            replay: Vec::new(),
            incoming_qos2: Vec::new(),
        }))))
    }

    fn save<'a>(&'a self, _: &'a SessionStoreKey, _: &'a PersistedSession) -> Stored<'a, ()> {
        Box::pin(std::future::ready(Ok(())))
    }

    fn clear<'a>(&'a self, _: &'a SessionStoreKey) -> Stored<'a, ()> {
        Box::pin(std::future::ready(Ok(())))
    }
}
