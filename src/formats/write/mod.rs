//! Writing a model for other tools. Each writer prints a [`Sheet`], whose names it can hold.

mod markup;
mod names;
mod plain;
mod sheet;

use std::fmt;

use sheet::Sheet;
use tracing::warn;

use crate::network::{Fault, ModelSpec, Network, Node, Timing};
use crate::text::listing;

/// A way to write a model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    /// beliefd's own.
    Toml,
    /// The same keys as JSON.
    Json,
    /// The interchange format of JavaBayes.
    Bif,
    /// XMLBIF 0.3.
    Xmlbif,
    /// Hugin's NET language.
    Net,
    /// GeNIe's format.
    Xdsl,
    /// A Graphviz drawing of the nodes and arcs, which cannot be read back.
    Dot,
}

/// Past this size a noisy node is better left as it is, though fewer tools can then read the file.
const MOST_EXPANDED_CELLS: f64 = (1 << 20) as f64;

pub(super) fn text(spec: &ModelSpec, format: Format) -> Result<String, Box<dyn std::error::Error>> {
    Ok(match format {
        Format::Toml => toml::to_string(spec)?,
        Format::Json => serde_json::to_string_pretty(spec)? + "\n",
        Format::Bif => print(&tables(spec, format, &names::BIF)?, plain::bif),
        Format::Net => print(&tables(spec, format, &names::HUGIN)?, plain::hugin),
        Format::Xmlbif => print(&tables(spec, format, &names::XMLBIF)?, markup::xmlbif),
        Format::Xdsl => print(&tables(spec, format, &names::XDSL)?, markup::xdsl),
        Format::Dot => print(&Network::new(spec)?, plain::dot),
    })
}

fn print<T>(model: &T, writer: fn(&T, &mut String) -> fmt::Result) -> String {
    let mut text = String::new();
    writer(model, &mut text).expect("a string takes any text");
    text
}

fn tables(spec: &ModelSpec, format: Format, rules: &names::Rules) -> Result<Sheet, Fault> {
    let network = Network::new(spec)?;
    if let Some(node) = network.ids().find(|&id| network[id].is_normal()) {
        let message = "is a normal node, and this format has only tables; write TOML or JSON";
        return Err(Fault::new(&["nodes", &network[node].name], message));
    }
    warn_of_losses(spec, &network, format);
    let noisy = || network.ids().filter(|&id| network[id].noisy().is_some());
    let cells = |id| {
        let family = network[id].parents.iter().copied().chain([id]);
        family.map(|member| network[member].width() as f64).product::<f64>()
    };
    let keep = format == Format::Xdsl && noisy().map(cells).sum::<f64>() > MOST_EXPANDED_CELLS;
    match keep || noisy().next().is_none() {
        true => Sheet::new(&network, rules),
        false => Sheet::new(&network.with_full_tables()?, rules),
    }
}

fn warn_of_losses(spec: &ModelSpec, network: &Network, format: Format) {
    let lost = |what: &str, has: &dyn Fn(&Node) -> bool| {
        let nodes = network.ids().map(|id| &network[id]).filter(|node| has(node));
        let names = Vec::from_iter(nodes.map(|node| &node.name));
        if !names.is_empty() {
            warn!("this format has no place for the {what} of {}", listing(names.into_iter()));
        }
    };
    lost("`edges`", &|node| !node.domain.edges().is_empty());
    lost("`label`", &|node| node.label);
    lost("`shared`", &|node| node.shared && node.learns());
    lost("`pooled`", &|node| node.pooled);
    lost("strength", &|node| node.learns() && format != Format::Net);
    lost("`ttl`, `half_life`, `noise` or `dwell`", &|node| node.timing() != Timing::default());
    lost("`otherwise`", &|node| node.otherwise.is_some());
    let written =
        |node: &Node| &spec.nodes.0[network.id(&node.name).expect("it is a node").index()].1;
    lost("`derive`", &|node| written(node).derive.is_some());
    lost("`field`", &|node| written(node).field.is_some());
    lost("`spellings`", &|node| written(node).spellings.is_some());
    let usual = ModelSpec::default();
    let settings = [
        ("`readings`", spec.readings != usual.readings),
        ("`learn`", spec.learn != usual.learn),
        ("`predict`", spec.predict != usual.predict),
        ("`watch`", spec.watch != usual.watch),
        ("`max_memory_mb`", spec.max_memory_mb != usual.max_memory_mb),
        ("`input`", spec.input != usual.input),
        ("`count_per`", spec.count_per.is_some()),
        ("`history`", spec.history.is_some()),
        ("`surprise`", spec.surprise),
        ("`alerts`", spec.alerts.is_some()),
    ];
    let changed = Vec::from_iter(settings.iter().filter(|(_, set)| *set).map(|(key, _)| *key));
    if !changed.is_empty() {
        warn!("this format has no place for the model's {}", changed.join(", "));
    }
}
