//! The connection that publishes, with whatever its broker offers.

use std::collections::HashMap;
use std::time::Duration;

use rumqttc::{
    AsyncClient, ConnectReturnCode, ConnectionError, DisconnectReasonCode, Event, LastWill, Packet,
    Publish, PublishNotice, PublishNoticeError, PublishOptions, QoS, StateError,
};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tracing::warn;

use super::broker::{connect, gone};
use super::{Bridge, Lost};

/// A broker that has sent nothing for this long has sent all that it retains.
const QUIET: Duration = Duration::from_millis(200);

pub(super) struct Sender {
    client: AsyncClient,
    arrivals: mpsc::UnboundedReceiver<Publish>,
    qos: QoS,
    pub retains: bool,
    pub has_wildcards: bool,
    largest: usize,
}

/// Drives the connection, and ends with why it was lost.
pub(super) type Pump = JoinSet<ConnectionError>;

/// A message on its way, or why it was not sent.
pub(super) type Sent = Result<PublishNotice, &'static str>;

impl Sender {
    pub async fn connect(bridge: &Bridge) -> Result<(Self, Pump), Lost> {
        // A broker says what it lacks only once it has accepted a will that does without.
        let (mut qos, mut retains) = (QoS::AtLeastOnce, true);
        let (client, mut events, granted) = loop {
            let mut options = bridge.broker.options();
            options.set_client_id(options.client_id() + "-out");
            options.set_unlimited_incoming_packet_size();
            options.set_last_will(LastWill::new(
                bridge.topics.status(),
                "offline",
                qos,
                retains,
                None,
            ));
            let error = match connect(options).await {
                Ok(connected) => break connected,
                Err(error) => error,
            };
            match *error {
                ConnectionError::ConnectionRefused(ConnectReturnCode::QoSNotSupported)
                    if qos != QoS::AtMostOnce =>
                {
                    qos = QoS::AtMostOnce
                }
                ConnectionError::ConnectionRefused(ConnectReturnCode::RetainNotSupported)
                    if retains =>
                {
                    retains = false
                }
                _ => return Err(error.into()),
            }
        };
        let limits = granted.properties.as_ref();
        let has = |offer: fn(&rumqttc::ConnAckProperties) -> Option<u8>| {
            limits.and_then(offer) != Some(0)
        };
        if qos == QoS::AtMostOnce || !has(|limits| limits.max_qos) {
            qos = QoS::AtMostOnce;
            warn!("the broker takes only QoS 0, so a belief or an alert can be lost on its way");
        }
        retains &= has(|limits| limits.retain_available);
        if !retains {
            warn!(
                "the broker retains no messages, so a subscriber hears only of changes after it has subscribed"
            );
        }

        let (mut pump, (found, arrivals)) = (JoinSet::new(), mpsc::unbounded_channel());
        pump.spawn(async move {
            loop {
                match events.poll().await {
                    Ok(Event::Incoming(Packet::Publish(message))) if message.retain => {
                        _ = found.send(message)
                    }
                    Ok(_) => {}
                    Err(error) => return error,
                }
            }
        });
        let has_wildcards = has(|limits| limits.wildcard_subscription_available);
        let largest =
            limits.and_then(|limits| limits.max_packet_size).unwrap_or(0x0fff_ffff) as usize;
        Ok((Self { client, arrivals, qos, retains, has_wildcards, largest }, pump))
    }

    pub async fn send(&self, topic: &str, payload: &[u8]) -> Result<Sent, Lost> {
        if topic.len() > u16::MAX.into() || topic.len() + payload.len() + 16 > self.largest {
            return Ok(Err("it is too large for the broker"));
        }
        let options = PublishOptions::new(self.qos);
        let options = if self.retains { options.retained() } else { options };
        self.client.publish_tracked(topic, payload.to_vec(), options).await.map(Ok).map_err(gone)
    }

    /// What the broker retains under some filters: by topic, whether it is an alert that is raised.
    pub async fn read_back(
        &mut self,
        filters: Vec<String>,
    ) -> Result<HashMap<String, Option<bool>>, Lost> {
        #[derive(serde::Deserialize)]
        struct Alert<'a> {
            state: &'a str,
        }
        for filter in &filters {
            let request = self.client.subscribe_tracked(filter.as_str(), QoS::AtMostOnce).await;
            request.map_err(gone)?.wait_async().await.map_err(gone)?;
        }
        let mut found = HashMap::new();
        while let Ok(message) = tokio::time::timeout(QUIET, self.arrivals.recv()).await {
            let Publish { topic, payload, .. } =
                message.ok_or_else(|| gone("the connection has ended"))?;
            let raised =
                serde_json::from_slice(&payload).ok().map(|Alert { state }| state == "raised");
            found.insert(String::from_utf8_lossy(&topic).into(), raised);
        }
        self.client.unsubscribe_many(filters).await.map_err(gone)?;
        Ok(found)
    }

    pub async fn disconnect(self) {
        _ = self.client.disconnect().await;
    }
}

/// Waits for the broker to take a message, or to say why not.
pub(super) async fn refusal(sent: Sent) -> Result<Option<String>, Lost> {
    match sent {
        Err(cause) => Ok(Some(cause.into())),
        Ok(notice) => match notice.wait_completion_async().await {
            Err(PublishNoticeError::V5PubAck(reason)) => Ok(Some(format!("{reason:?}"))),
            other => other.map(|()| None).map_err(gone),
        },
    }
}

/// Whether a connection was lost over a message that was too large. mosquitto puts that code in an
/// acknowledgement, where MQTT does not have it.
pub(super) fn is_too_large(error: &ConnectionError) -> bool {
    const CODE: u8 = DisconnectReasonCode::PacketTooLarge as u8;
    matches!(
        error,
        ConnectionError::MqttState(
            StateError::ServerDisconnect { reason_code: DisconnectReasonCode::PacketTooLarge, .. }
                | StateError::Deserialization(rumqttc::Error::InvalidConnectReturnCode(CODE))
        )
    )
}
