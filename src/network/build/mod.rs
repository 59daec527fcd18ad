//! From a `ModelSpec` to a checked `Network`.

mod alert;
mod extend;
mod node;
mod noisy;
mod normal;
mod prior;
mod seen;
mod timing;

use std::sync::{Arc, OnceLock};

use foldhash::{HashMapExt, HashSet};

use self::node::{Domains, POOLED_AND_SHARED};
use self::prior::check_weight;
use super::duration::nanos;
use super::{Alert, Family, Fault, Junction, Learn, ModelSpec, Network, NodeId, NodeSpec, Subject};
use crate::text::Name;

/// The default limit on a junction tree's memory, and the most that 32-bit positions can serve.
const DEFAULT_MEMORY_MB: u32 = 4000;
const MOST_MEMORY_MB: u32 = 30_000;

impl Network {
    /// Checks a model.
    pub fn new(spec: &ModelSpec) -> Result<Self, Fault> {
        let specs = &spec.nodes.0;
        if specs.is_empty() {
            return Err(Fault::new(&["nodes"], "a model needs a node, such as `[nodes.door]`"));
        }
        spec.input.check()?;
        if spec.shared && spec.pooled {
            return Err(Fault::new(&["pooled"], POOLED_AND_SHARED));
        }
        let strength = spec.strength.map(check_weight).transpose();
        let count_per =
            spec.count_per.as_ref().map(|text| nanos("count_per", &text.0)).transpose()?;
        if count_per.is_some() && spec.learn == Learn::Inferred {
            return Err(Fault::new(&["count_per"], "needs `learn = \"observed\"`"));
        }
        if spec.input.until.is_some() && spec.learn == Learn::Inferred {
            return Err(Fault::new(&["input", "until"], "needs `learn = \"observed\"`"));
        }
        let history = match spec.history.as_ref().map(|text| text.0.as_str()) {
            None => 7 * super::DAY,
            Some("forever") => super::Nanos::MAX,
            Some("0" | "0s") => 0,
            Some(text) => nanos("history", text)?,
        };
        let repeats = spec.input.repeats.as_ref().map(|text| nanos("repeats", text));
        let repeats = repeats.transpose().map_err(|fault| fault.under(&["input"]))?;
        let mut network = Self {
            readings: spec.readings,
            learn: spec.learn,
            predict: spec.predict,
            input: spec.input.clone(),
            strength: strength.map_err(|message| Fault::new(&["strength"], message))?,
            shared: spec.shared,
            pooled: spec.pooled,
            nodes: Vec::with_capacity(specs.len()),
            ids: super::lexicon::Lexicon::with_capacity(specs.len()),
            fields: Default::default(),
            children: vec![Vec::new(); specs.len()],
            priors: Vec::new(),
            watch: Vec::new(),
            watches_all: spec.watch.is_none(),
            watched_learning_roots: Vec::new(),
            learning_cells: 0,
            count_per,
            repeats,
            history,
            surprise: spec.surprise,
            alerts: Vec::new(),
            alerts_on_surprise: false,
            alerts_on_health: false,
            alerts_on_rates: false,
            program: Default::default(),
            has_normals: false,
            watched_normals: Vec::new(),
            dwelling: None,
            fading_step: None,
            learns_by_key: false,
            notes_time: count_per.is_some() || repeats.is_some(),
            export_id: spec.export_id.clone(),
            carries_labels: true,
            labels_derive: true,
            estimates: spec.estimates.unwrap_or(true),
            timed: count_per.is_some() || repeats.is_some(),
            max_memory_mb: match spec.max_memory_mb.unwrap_or(DEFAULT_MEMORY_MB) {
                limit @ ..=MOST_MEMORY_MB => limit,
                _ => {
                    return Err(Fault::new(
                        &["max_memory_mb"],
                        format!("can be at most {MOST_MEMORY_MB}"),
                    ));
                }
            },
            polytree: true,
            junction: Arc::default(),
            alphabetical: OnceLock::new(),
        };
        let within = |name: &Name, fault: Fault| fault.under(&["nodes", name]);
        let mut domains = Domains::new();
        for (name, spec) in specs {
            let node = network.declare(name, spec, &mut domains).map_err(|f| within(name, f))?;
            network.ids.insert(name, NodeId(network.nodes.len() as u32));
            network.nodes.push(node);
        }
        for (id, (name, spec)) in network.ids().zip(specs) {
            network.nodes[id.index()].parents =
                network.parents(spec).map_err(|f| within(name, f))?;
        }
        let fields =
            network.ids().zip(specs).map(|(id, (_, spec))| Some((id, spec.field.clone()?)));
        network.fields = fields.flatten().collect();
        network.sorted()?;
        for (id, (name, spec)) in network.ids().zip(specs) {
            let node = network.tabulate(network[id].clone(), spec).map_err(|f| within(name, f))?;
            network.nodes[id.index()] = node;
            network.register(id);
        }
        let derive_of = |node: NodeId| specs[node.index()].1.derive.as_deref();
        for (id, (name, spec)) in network.ids().zip(specs) {
            network.add_expressions(id, spec, &derive_of).map_err(|f| within(name, f))?;
        }
        let mut seen = HashSet::default();
        for name in spec.watch.iter().flatten() {
            let unknown = || Fault::new(&["watch"], network.no_such_node(name));
            let id = network.id(name).ok_or_else(unknown)?;
            if seen.insert(id) {
                network.start_watching(id);
            }
        }
        for (name, spec) in spec.alerts.iter().flat_map(|alerts| &alerts.0) {
            let alert =
                Alert::new(&network, name, spec).map_err(|fault| fault.under(&["alerts", name]))?;
            network.timed |= alert.hold > 0;
            network.notes_time |= network.timed;
            network.alerts_on_surprise |= alert.subject == Subject::Surprise;
            network.alerts_on_health |= alert.state().is_none();
            network.alerts_on_rates |= alert.rate().is_some();
            network.alerts.push(alert);
        }
        network.compile()?;
        Ok(network)
    }

    /// After a fault, the network must not be used.
    #[inline]
    fn add_expressions<'a>(
        &mut self,
        id: NodeId,
        spec: &NodeSpec,
        derive_of: &dyn Fn(NodeId) -> Option<&'a str>,
    ) -> Result<(), Fault> {
        match (&spec.derive, &spec.follows) {
            (None, None) => return Ok(()),
            (Some(_), _) if spec.field.is_some() || spec.label => {
                return Err(Fault::new(
                    &["derive"],
                    "gives the node its reading, so it takes no `field` or `label`",
                ));
            }
            _ => {}
        }
        let mut program = std::mem::take(&mut self.program);
        program.add(self, id, spec.follows.as_ref().map_or(&[], |words| &words.0), derive_of)?;
        self.timed |= program.needs_time;
        (self.notes_time, self.program) = (self.notes_time || self.timed, program);
        Ok(())
    }

    /// The same network with a full table in place of each noisy node's parameters.
    pub fn with_full_tables(&self) -> Result<Self, Fault> {
        let mut full = self.clone();
        for id in self.ids() {
            let Some(noisy) = self[id].noisy() else { continue };
            let message = "has too many causes to be written as a full table";
            let too_large = |_| Fault::new(&["nodes", &self[id].name], message);
            let rows = full.count_rows(&self[id]).map_err(too_large)?;
            let node = &mut full.nodes[id.index()];
            (node.rows, node.family) = (rows, Family::Fixed);
            let row = |row| noisy.row(full.given(id, row).map(|(_, state)| state));
            let prior = (0..rows as usize).flat_map(row).collect();
            full.nodes[id.index()] = full.keep_prior(full[id].clone(), prior);
        }
        full.junction = Arc::default();
        full.compile()?;
        Ok(full)
    }

    fn compile(&mut self) -> Result<(), Fault> {
        let slow = super::junction::slow_paths(self);
        if !slow.is_empty()
            || self.nodes.iter().any(|node| node.parents.len() > 1 || node.noisy().is_some())
        {
            self.polytree = !self.has_loop();
            self.junction = Arc::new(Junction::new(self, &slow)?);
        }
        Ok(())
    }

    /// Adds a finished node to its parents' children and to the network's flags, and watches it if
    /// every node is watched.
    fn register(&mut self, id: NodeId) {
        for parent in &self.nodes[id.index()].parents {
            self.children[parent.index()].push(id);
        }
        let timing = self[id].timing();
        self.has_normals |= self[id].is_normal();
        self.timed |= timing.has_duration();
        self.fading_step = self
            .fading_step
            .into_iter()
            .chain(
                timing.fades().then(|| if self[id].is_normal() { 1 } else { timing.fading_step() }),
            )
            .min();
        self.notes_time |= self.timed || timing.dwell.is_some();
        self.learns_by_key |= self[id].learns() && !self[id].shared;
        self.dwelling = self.dwelling.or(timing.dwell.map(|dwell| (id, dwell)));
        if self.watches_all {
            self.start_watching(id);
        }
    }

    fn start_watching(&mut self, id: NodeId) {
        match self[id].is_normal() {
            true => self.watched_normals.push(id),
            false => self.watch.push(id),
        }
        if self[id].learns() && self[id].parents.is_empty() {
            self.watched_learning_roots.push(id);
        }
    }
}
