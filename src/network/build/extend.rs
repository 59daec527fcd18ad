//! Adding nodes to a network that has been checked.

use std::sync::OnceLock;

use foldhash::HashMapExt;

use super::node::Domains;
use crate::network::{Fault, Network, NodeId, NodeSpec};
use crate::text::{Name, quoted};

/// A leaf with one parent leaves the junction tree as it is. Any other node may make it too large.
fn changes_junction_tree(spec: &NodeSpec) -> bool {
    spec.parents.len() > 1 || spec.causes.is_some()
}

impl Network {
    /// Adds a node under existing parents, or changes nothing.
    pub fn add_node(&mut self, name: &str, spec: &NodeSpec) -> Result<NodeId, Fault> {
        // With no junction tree or expression to compile, every check comes before the first change.
        if !changes_junction_tree(spec) && spec.derive.is_none() && spec.follows.is_none() {
            return self.append(name, spec);
        }
        let mut grown = self.clone();
        let id = grown.append(name, spec)?;
        if changes_junction_tree(spec) {
            grown.compile()?;
        }
        *self = grown;
        Ok(id)
    }

    /// How many cells the table of a node would have, going by those of its parents that exist.
    pub(crate) fn cells_of(&self, spec: &NodeSpec) -> f64 {
        let bins = spec.edges.as_ref().map_or(0, |edges| edges.len() + 1);
        let parents =
            spec.parents.iter().filter(|_| spec.causes.is_none()).filter_map(|name| self.id(name));
        let widths = parents.map(|parent| self[parent].width()).chain([spec
            .states
            .as_ref()
            .map_or(bins, Vec::len)
            .max(1)]);
        widths.map(|width| width as f64).product()
    }

    /// The network with several nodes added, at the cost of compiling it once.
    pub fn with_nodes(mut self, nodes: &[(Name, NodeSpec)]) -> Result<Self, Fault> {
        nodes.iter().try_for_each(|(name, spec)| self.append(name, spec).map(drop))?;
        if nodes.iter().any(|(_, spec)| changes_junction_tree(spec)) {
            self.compile()?;
        }
        Ok(self)
    }

    fn append(&mut self, name: &str, spec: &NodeSpec) -> Result<NodeId, Fault> {
        if let Some(field) = self
            .program
            .fields
            .iter()
            .find(|field| field.path == name)
            .filter(|_| spec.label || spec.derive.is_some())
        {
            return Err(Fault::new(
                &[],
                format!("{} reads a field of that name; choose another", quoted(&field.reader)),
            ));
        }
        let mut node = self.declare(name, spec, &mut Domains::new())?;
        node.parents = self.parents(spec)?;
        let (id, node) = (NodeId(self.nodes.len() as u32), self.tabulate(node, spec)?);
        self.ids.insert(name, id);
        self.nodes.push(node);
        self.children.push(Vec::new());
        self.alphabetical = OnceLock::new();
        self.fields.extend(spec.field.clone().map(|field| (id, field)));
        self.register(id);
        self.add_expressions(id, spec, &|node| spec.derive.as_deref().filter(|_| node == id))?;
        Ok(id)
    }
}
