//! The MQTT options of `beliefd serve`.

use anyhow::{bail, ensure};
use clap::Args;

use crate::daemon::mqtt::{Bridge, Broker, Credentials, Location, Pattern, Prefix, Topics};
use crate::network::Network;
use crate::text::quoted;

#[derive(Debug, Args)]
#[command(next_help_heading = "MQTT")]
pub(super) struct MqttOptions {
    /// The broker: mqtt://HOST[:PORT], or mqtts://HOST[:PORT] for TLS
    #[arg(long, value_name = "URL", verbatim_doc_comment)]
    mqtt: Option<Location>,
    /// Take events from these topics, as in home/{key}/{node}. May be given several times
    #[arg(long, value_name = "FILTER", requires = "mqtt")]
    mqtt_topic: Vec<Pattern>,
    /// Publish under this topic [default: beliefd/ and the model file's name]
    #[arg(long, value_name = "TOPIC", requires = "mqtt")]
    mqtt_prefix: Option<Prefix>,
    /// Announce beliefs and alerts to Home Assistant, under its discovery prefix
    #[arg(long, value_name = "PREFIX", requires = "mqtt", require_equals = true)]
    #[arg(num_args = 0..=1, default_missing_value = "homeassistant")]
    mqtt_discovery: Option<Prefix>,
    /// What the broker knows this server by [default: from the prefix]
    #[arg(long, value_name = "ID", requires = "mqtt")]
    mqtt_client_id: Option<String>,
    #[command(flatten)]
    credentials: Credentials,
}

impl MqttOptions {
    /// The bridge that is asked for, if any, for a model of this name.
    pub fn bridge(
        self,
        name: &str,
        network: &Network,
        min_change: f64,
    ) -> anyhow::Result<Option<Bridge>> {
        let (Some(location), patterns) = (self.mqtt, self.mqtt_topic) else { return Ok(None) };
        for (at, pattern) in patterns.iter().enumerate() {
            if let Some(other) = patterns[..at].iter().find(|other| other.overlaps(pattern)) {
                let [a, b] = [other, pattern].map(|pattern| quoted(&pattern.filter()));
                bail!("the topic filters {a} and {b} overlap, so a message could be counted twice");
            }
        }
        ensure!(
            !patterns.iter().any(Pattern::names_node)
                || matches!(&*network.input.node.0, [field] if !field.ends_with(']')),
            "the model's [input] already says where the node's name is, so write + for {{node}}"
        );
        let prefix = self.mqtt_prefix.unwrap_or_else(|| Prefix::for_model(name));

        let client_id = self.mqtt_client_id.unwrap_or_else(|| prefix.identifier());
        let broker = Broker::new(location, &client_id, self.credentials)?;
        let topics = Topics { prefix, discovery: self.mqtt_discovery };
        Ok(Some(Bridge { broker, patterns, topics, min_change }))
    }
}
