//! Every path in a model, merged into one tree, so that one pass over a line finds them all.

use foldhash::HashMap;
use smallvec::SmallVec;

use super::path::{Path, Segment};
use super::{Target, time};
use crate::network::{Fault, Network, NodeId, Words};
use crate::text::Name;

/// The fields of a SenML record, in the order of their slots. The last stands for any that ends so.
const SENML: [&str; 12] = ["bn", "bt", "bv", "bu", "bver", "n", "t", "u", "v", "vb", "vs", "_"];

#[derive(Clone, Copy, Debug)]
pub struct Slot {
    pub index: usize,
    /// The part of it that is wanted, if not the whole.
    pub segment: Option<Segment>,
}

/// A field that some path ends at or goes through.
#[derive(Clone, Debug, Default)]
pub struct Branch {
    pub targets: SmallVec<[Target; 2]>,
    pub fields: HashMap<Name, Branch>,
    /// Whether it holds an array of events.
    pub batch: bool,
    /// The way to it, ending in a dot, for messages.
    pub prefix: Name,
}

/// Where a line has each reading and each part of its envelope.
#[derive(Clone, Debug, Default)]
pub struct Mapping {
    /// The line itself, but for the fields that are only read by a node of the same name.
    pub root: Branch,
    pub slots: usize,
    pub key: Vec<Slot>,
    pub time: Vec<Slot>,
    pub node: Vec<Slot>,
    /// The places where that node's reading may be.
    pub value: Vec<Slot>,
    pub sequence: Vec<Slot>,
    pub weight: Vec<Slot>,
    pub until: Vec<Slot>,
    /// The fields of the filter, each with some values and whether it is those that pass.
    pub only: Vec<(Slot, foldhash::HashSet<Name>, bool)>,
    /// The first slot of a SenML record's fields.
    pub senml: Option<usize>,
    /// The nodes by their `field` as it is written, for lines that give it as a node's name.
    pub named: HashMap<Name, SmallVec<[NodeId; 2]>>,
    /// Whether every node reads the field of its own name, and nothing else does.
    is_plain: bool,
}

#[derive(Clone, Copy, Debug)]
pub enum Field<'a> {
    Node(NodeId),
    Branch(&'a Branch),
    Unknown,
}

/// Checks what a network leaves alone: its paths, and how its times are written.
pub fn check(network: &Network) -> Result<(), Fault> {
    time::check(&network.input)?;
    let input = &network.input;
    let coded = input
        .error_codes
        .iter()
        .flat_map(|codes| &codes.0)
        .map(|(field, _)| ("error_codes", field));
    let mut named = coded
        .chain(input.units.iter().flat_map(|units| &units.0).map(|(field, _)| ("units", field)))
        .peekable();
    let read = named
        .peek()
        .map(|_| foldhash::HashSet::from_iter(network.read_fields()))
        .unwrap_or_default();
    if let Some((setting, field)) = named.find(|(_, field)| !read.contains(field)) {
        return Err(Fault::new(
            &["input", setting, field],
            "no node or expression reads this field",
        ));
    }
    Mapping::checked(network).map(drop)
}

pub fn check_field(field: &str) -> Result<(), Fault> {
    node_path(field).map(drop)
}

fn node_path(field: &str) -> Result<Path, Fault> {
    let reserved = || Err("\"op\" is reserved for operations".into());
    let path = if field == "op" { reserved() } else { Path::new(field) };
    path.map_err(|message| Fault::new(&["field"], message))
}

impl Mapping {
    pub const OP: usize = 0;

    /// Where the name of a field goes that a reader of SenML must understand, if it is one.
    pub fn must_understand(&self, name: &str) -> Option<Target> {
        self.senml
            .filter(|_| name.ends_with('_'))
            .map(|first| Target::Slot(first + SENML.len() - 1))
    }

    /// It costs nothing for a node that has no `field`. If [`check`] fails, no path is found.
    pub fn new(network: &Network) -> Self {
        Self::checked(network).unwrap_or_else(|_| Self { slots: 1, ..Self::default() })
    }

    #[inline(always)]
    pub fn field(&self, network: &Network, name: &str) -> Field<'_> {
        if self.is_plain
            && let Some(node) = network.id(name)
        {
            return Field::Node(node);
        }
        let node = || own_field(network, name).filter(|_| !self.is_plain).map(Field::Node);
        self.root.fields.get(name).map(Field::Branch).or_else(node).unwrap_or(Field::Unknown)
    }

    fn checked(network: &Network) -> Result<Self, Fault> {
        let (mut mapping, input) = (Self::default(), &network.input);
        for (id, field) in network.fields() {
            let path =
                node_path(field).map_err(|fault| fault.under(&["nodes", &network[id].name]))?;
            mapping.aim(&path, Target::Reading(id, path.segment));
            mapping.named.entry(field.clone()).or_default().push(id);
        }
        for field in &network.program.fields {
            let path = node_path(&field.path)
                .map_err(|fault| Fault::new(&["nodes", &field.reader], fault.message))?;
            mapping.aim(&path, Target::Reading(field.id, path.segment));
            mapping.named.entry(field.path.clone()).or_default().push(field.id);
        }
        mapping.slot("op", "op")?;
        mapping.key = mapping.role(network, "key", &input.key)?;
        mapping.time = mapping.role(network, "time", &input.time)?;
        mapping.node = mapping.role(network, "node", &input.node)?;
        mapping.value = mapping.role(network, "value", &input.value)?;
        if let Some(field) = &input.sequence {
            mapping.sequence = vec![mapping.slot("sequence", field)?];
        }
        if let Some(field) = &input.weight {
            mapping.weight = vec![mapping.slot("weight", field)?];
        }
        if let Some(field) = &input.until {
            mapping.until = vec![mapping.slot("until", field)?];
        }
        for (setting, filter) in [("only", &input.only), ("except", &input.except)] {
            for (field, Words(values)) in filter.iter().flat_map(|filter| &filter.0) {
                let slot = mapping.slot(setting, field)?;
                mapping.only.push((slot, values.iter().cloned().collect(), setting == "only"));
            }
        }
        if input.senml {
            mapping.senml = Some(mapping.slots);
            for field in SENML {
                mapping.slot("senml", field)?;
            }
        }
        mapping.root.batch = input.senml || input.batch.is_some();
        if let Some(field) = input.batch.as_ref().filter(|field| *field != ".") {
            let path = Path::new(field).map_err(|m| Fault::new(&["input", "batch"], m))?;
            mapping.branch(&path.steps).batch = true;
        }
        mapping.is_plain = mapping.named.is_empty()
            && !network.program.outputs.iter().any(|output| output.expression.is_some());
        for (name, branch) in &mut mapping.root.fields {
            if let Some(id) = own_field(network, name) {
                branch.targets.insert(0, Target::Reading(id, None));
                mapping.is_plain = false;
            }
        }
        Ok(mapping)
    }

    /// A role that is left at its default gives way to a node that reads the same field.
    fn role(&mut self, network: &Network, role: &str, fields: &Words) -> Result<Vec<Slot>, Fault> {
        let targets = self.root.fields.get(role).map_or(&[][..], |branch| &branch.targets);
        let is_read =
            matches!(targets, [Target::Reading(..), ..]) || own_field(network, role).is_some();
        if fields == role && is_read {
            return Ok(Vec::new());
        }
        fields.0.iter().map(|field| self.slot(role, field)).collect()
    }

    fn slot(&mut self, setting: &str, field: &str) -> Result<Slot, Fault> {
        let path = Path::new(field).map_err(|message| Fault::new(&["input", setting], message))?;
        let index = self.slots;
        self.slots += 1;
        self.aim(&path, Target::Slot(index));
        Ok(Slot { index, segment: path.segment })
    }

    /// A path also finds a flat field with the dots in its name, as a table's column has.
    fn aim(&mut self, path: &Path, target: Target) {
        self.branch(&path.steps).targets.push(target);
        if path.steps.len() > 1 {
            self.branch(&[path.steps.join(".").into()]).targets.push(target);
        }
    }

    fn branch(&mut self, steps: &[Name]) -> &mut Branch {
        steps.iter().fold(&mut self.root, |outer, step| {
            let inner = outer.fields.entry(step.clone()).or_default();
            inner.prefix = format!("{}{step}.", outer.prefix).into();
            inner
        })
    }
}

/// The node that reads a field because it has that name.
fn own_field(network: &Network, name: &str) -> Option<NodeId> {
    network
        .id(name)
        .filter(|&node| network.field(node).is_none() && !network.program.is_derived(node))
}
