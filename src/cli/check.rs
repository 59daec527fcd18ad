//! `beliefd check`

use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::Args;

use super::options::{ModelOptions, STRENGTH_HINT};
use crate::engine::unreachable_alerts;
use crate::network::{Learn, Network, NodeId, Predict, Readings, advice};
use crate::propagate::Plan;
use crate::text::{listing, quoted};

/// A large model is drawn, and warned of, only this far.
const MOST_LINES: usize = 200;
const DEEPEST: usize = 24;

/// Validate a model, draw it, say what it learns, and warn of likely mistakes
#[derive(Debug, Args)]
pub(super) struct Check {
    #[command(flatten)]
    model: ModelOptions,
}

impl Check {
    pub fn execute(self) -> anyhow::Result<ExitCode> {
        let network = self.model.load(&[])?.network;
        let mut out = BufWriter::new(io::stdout().lock());
        let nodes = plural(network.ids().len(), "node");
        writeln!(out, "{} is valid: {nodes}\n", self.model.model.display())?;
        draw(&network, &mut out)?;
        describe(&network, &mut out)?;
        describe_size(&network, &mut out)?;
        let fixed = network.nothing_to_learn().map(|note| note + STRENGTH_HINT);
        let mut warnings =
            fixed.into_iter().chain(advice(&network)).chain(unreachable_alerts(&network));
        for warning in warnings.by_ref().take(MOST_LINES) {
            writeln!(out, "\nwarning: {warning}")?;
        }
        if let more @ 1.. = warnings.count() {
            writeln!(out, "\nand {}", plural(more, "more warning"))?;
        }
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }
}

fn plural(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

fn draw(network: &Network, out: &mut impl Write) -> io::Result<()> {
    let roots: Vec<_> = network.ids().filter(|&node| network[node].parents.is_empty()).collect();
    // The siblings still to draw, at each level down to the node at hand.
    let (mut levels, mut drawn) = (vec![roots.into_iter()], 0);
    while let Some(siblings) = levels.last_mut().filter(|_| drawn < MOST_LINES) {
        let Some(node) = siblings.next() else {
            levels.pop();
            continue;
        };
        for (depth, level) in levels.iter().enumerate().skip(1) {
            let shapes =
                if depth + 1 == levels.len() { ["└─ ", "├─ "] } else { ["   ", "│  "] };
            write!(out, "{}", shapes[usize::from(level.len() > 0)])?;
        }
        writeln!(out, "{}", summary(network, node))?;
        drawn += 1;
        if levels.len() < DEEPEST {
            // A node with several parents is drawn once, under its first.
            let below =
                network.children(node).iter().filter(|&&child| network[child].parents[0] == node);
            levels.push(Vec::from_iter(below.copied()).into_iter());
        }
    }
    match network.ids().len() - drawn {
        0 => Ok(()),
        more => writeln!(out, "and {}", plural(more, "more node")),
    }
}

fn summary(network: &Network, id: NodeId) -> String {
    const MOST_STATES: usize = 10;
    let node = &network[id];
    let states = node.domain.states().iter().take(if node.is_normal() { 0 } else { MOST_STATES });
    let mut states: Vec<_> = states.map(|state| state.escape_debug().to_string()).collect();
    states.extend((node.width() > MOST_STATES).then(|| "...".into()));
    states.extend(node.is_normal().then(|| "a number".into()));
    let traits = [
        (node.is_normal(), "normal"),
        (network.program.is_derived(id), "derived"),
        (node.label, "label"),
        (!node.domain.edges().is_empty(), "reads numbers"),
        (node.noisy().is_some(), "noisy"),
        (node.learns(), "learns"),
        (!node.learns(), "fixed"),
        (node.learns() && node.shared, "shared"),
        (node.pooled, "pooled"),
    ];
    let traits: Vec<_> = traits.iter().filter(|(has, _)| *has).map(|(_, name)| *name).collect();
    let others = node.parents.iter().skip(1).map(|&parent| &network[parent].name);
    let others =
        if others.len() > 0 { format!("; also under {}", listing(others)) } else { String::new() };
    format!("{} [{}]  {}{others}", node.name.escape_debug(), states.join(", "), traits.join(", "))
}

fn describe(network: &Network, out: &mut impl Write) -> io::Result<()> {
    let readings = match network.readings {
        Readings::Latest => {
            "latest. A reading replaces that node's last one, so repeats do not add up.\n          \
             Other readings stand until they are replaced or withdrawn."
        }
        Readings::PerEvent => {
            "per_event. An event replaces all readings, unless it names only labels,\n          \
             so repeats do not add up."
        }
    };
    let readings = match network.dwelling() {
        Some(_) => {
            "per_event, with dwell. The belief is carried to the next event, so repeats add up."
        }
        None => readings,
    };
    let learning = network.ids().filter(|&node| network[node].learns());
    let rows = plural(learning.map(|node| network[node].rows()).sum(), "learning row");
    let learn = match network.learn {
        Learn::Observed => "observed. A row gains when its node and parents are all known.",
        Learn::Inferred => "inferred. Rows gain their posterior probability, hidden states too.",
        Learn::Off => "off. No row gains.",
    };
    let estimate = if network.predict == Predict::Map { "mode" } else { "mean" };
    let watch = match network.watches_all() {
        true => "every node".into(),
        false => network.listing(&[network.watched(), network.watched_normals()].concat()),
    };
    let mut fields =
        Vec::from_iter(network.read_fields().take(MOST_LINES + 1).map(|field| quoted(field)));
    if let Some(last) = fields.get_mut(MOST_LINES) {
        *last = "...".into();
    }
    writeln!(out, "\nfields    {}", fields.join(", "))?;
    writeln!(out, "readings  {readings}")?;
    writeln!(out, "learn     {learn}\n          The model has {rows}.")?;
    writeln!(out, "predict   the posterior {estimate} of each row")?;
    writeln!(out, "watch     {watch}")
}

fn describe_size(network: &Network, out: &mut impl Write) -> io::Result<()> {
    let junction = network.junction();
    let family = |id| Vec::from_iter(network[id].parents.iter().copied().chain([id]));
    let families = network.ids().map(|id| (family(id), network.priors(id).len() as f64));
    let largest = (junction.nodes(&junction.largest), junction.cells(&junction.largest));
    let cliques = [largest].into_iter().chain(families);
    let (nodes, cells) = cliques.max_by(|a, b| a.1.total_cmp(&b.1)).expect("a model has a node");
    let shape = match network.is_polytree() {
        _ if network.ids().all(|id| network[id].parents.len() <= 1) => "a tree or forest",
        true => "a polytree",
        false => "a network with loops",
    };
    let names = network.listing(&nodes);
    let cached = Plan::new(network).bytes() as f64;
    writeln!(out, "shape     {shape}. Its largest clique has {cells} cells: {names}")?;
    let (most, cached) = (junction.bytes.max(cached) / 1e6, cached / 1e6);
    write!(out, "memory    up to {most:.3} MB, ")?;
    writeln!(out, "of which {cached:.3} MB again for each further key that is cached")
}
