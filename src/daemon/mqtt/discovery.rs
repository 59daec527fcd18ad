//! The messages that make beliefs and alerts appear in Home Assistant.

use itertools::Itertools;
use serde_json::{Value, json};

use super::topics::{Topics, identifier};
use crate::network::Network;

/// The topic and the description of each of a key's entities. The key is their device.
pub(super) fn entities(
    topics: &Topics,
    network: &Network,
    key: Option<&str>,
) -> Vec<(String, Value)> {
    let Some(discovery) = &topics.discovery else { return Vec::new() };
    let server = topics.prefix.identifier();
    let device = key.map_or("all".into(), |key| format!("k{}", identifier(key)));
    let mut entities = Vec::new();
    let mut add = |component: &str, parts: &[&str], mut entity: Value| {
        let object = parts.iter().map(|part| identifier(part)).join("-");
        entity["unique_id"] = format!("{server}--{device}-{object}").into();
        entity["availability_topic"] = topics.status().into();
        entity["device"] = json!({
            "identifiers": [format!("{server}--{device}")],
            "name": key.filter(|key| !key.is_empty()).unwrap_or(&topics.prefix.0),
            "manufacturer": "beliefd",
        });
        entity["origin"] = json!({"name": "beliefd", "sw_version": env!("CARGO_PKG_VERSION")});
        let topic = format!("{}/{component}/{server}/{device}-{object}/config", discovery.0);
        entities.push((topic, entity));
    };
    // A JSON string is also a string in a template, so a name stays text.
    let literal = |name: &str| Value::from(name).to_string();
    for node in network.watched().iter().map(|&id| &network[id]) {
        let (name, states) = (literal(&node.name), node.domain.states());
        let renamed = states
            .iter()
            .filter(|state| shown(state) != **state)
            .map(|state| (state.as_str(), shown(state)));
        let value = match Value::from_iter(renamed) {
            renamed if renamed == json!({}) => format!("value_json['likeliest'][{name}]"),
            renamed => format!(
                "{renamed}.get(value_json['likeliest'][{name}], value_json['likeliest'][{name}])"
            ),
        };
        let likeliest = json!({
            "name": node.name,
            "state_topic": topics.beliefs(key),
            "value_template": format!("{{{{ {value} }}}}"),
            "device_class": "enum",
            "options": Value::from_iter(states.iter().map(|state| shown(state))),
        });
        add("sensor", &["likeliest", &node.name], likeliest);
        let implied = (states.len() == 2).then(|| node.domain.falsehood().unwrap_or(1));
        for (_, state) in states.iter().enumerate().filter(|(index, _)| Some(*index) != implied) {
            let belief = format!("value_json['beliefs'][{name}][{}]", literal(state));
            let belief = json!({
                "name": format!("{} {state}", node.name),
                "state_topic": topics.beliefs(key),
                "value_template": format!("{{{{ (100 * {belief}) | round(1) }}}}"),
                "unit_of_measurement": "%",
                "state_class": "measurement",
            });
            add("sensor", &["belief", &node.name, state], belief);
        }
    }
    for alert in network.alerts() {
        let mut entity = json!({ "name": alert.name,
        "state_topic": topics.alert(&alert.name, key),
        "value_template": "{{ value_json['state'] }}",
        "payload_on": "raised",
        "payload_off": "cleared",
        });
        alert.device_class.into_iter().for_each(|class| entity["device_class"] = class.into());
        add("binary_sensor", &["alert", &alert.name], entity);
    }
    entities
}

/// A state's name, in quotes if Home Assistant would take it for no value or for an outage.
fn shown(state: &str) -> String {
    match ["", "None", "unavailable", "unknown"].contains(&state.trim()) {
        true => format!("“{state}”"),
        false => state.into(),
    }
}
