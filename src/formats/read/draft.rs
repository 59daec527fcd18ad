//! A network as another tool's file states it, and the way from there to a model.

use foldhash::HashMap;

use super::flaw::{Flaw, Span, flaw};
use super::table::{Shape, Table, Variable};
use crate::network::{ModelSpec, Named, NodeSpec, Spelled};
use crate::text::{Name, nearest, quoted};

/// Declarations and definitions, not yet matched with each other.
#[derive(Default)]
pub(in crate::formats) struct Draft {
    pub(super) variables: Vec<Variable>,
    pub(super) definitions: Vec<Definition>,
}

/// A node's parents and numbers.
pub(super) struct Definition {
    pub node: Name,
    pub parents: Vec<Name>,
    pub table: Table,
    /// How many cases each row has seen.
    pub experience: Option<Vec<f64>>,
    pub span: Span,
}

impl Draft {
    /// The model, with its nodes in the order of their declarations.
    pub fn spec(self) -> Result<ModelSpec, Flaw> {
        if self.variables.is_empty() {
            return flaw(0..0, "the file declares no nodes");
        }
        let mut variables = HashMap::default();
        for variable in &self.variables {
            variable.check()?;
            if variables.insert(variable.name.as_str(), variable).is_some() {
                return variable.wrong("is declared twice");
            }
        }
        let (mut defined, mut cells) = (HashMap::default(), 0);
        for Definition { node, parents, table, experience, span } in self.definitions {
            let find = |name: &Name| match variables.get(name.as_str()) {
                Some(&variable) => Ok(variable),
                None => flaw(span.clone(), undeclared(name, &self.variables)),
            };
            let family = (find(&node)?, parents.iter().map(find).collect::<Result<_, _>>()?);
            let shape = Shape { node: family.0, parents: family.1, span };
            let states = Some(shape.node.states.iter().cloned().map(Spelled).collect());
            let spec = NodeSpec { parents, states, ..shape.fill(table, experience, &mut cells)? };
            if defined.insert(node, spec).is_some() {
                return shape.wrong("has a second table");
            }
        }
        let nodes = self.variables.iter().map(|variable| match defined.remove(&variable.name) {
            Some(spec) => Ok((variable.name.clone(), spec)),
            None => variable.wrong("has no table"),
        });
        Ok(ModelSpec { nodes: Named(nodes.collect::<Result<_, _>>()?), ..ModelSpec::default() })
    }

    pub fn locate(&self, path: &[String]) -> Option<Span> {
        let [_, name, keys @ ..] = path else { return None };
        if keys.first().is_none_or(|key| key == "states") {
            return Some(self.variables.iter().find(|node| node.name == name)?.span.clone());
        }
        let definition = self.definitions.iter().find(|definition| definition.node == name)?;
        let row = match &definition.table {
            Table::Labelled { rows, .. } => rows.iter().find(|row| row.labels == keys[1..]),
            _ => None,
        };
        Some(row.map_or(&definition.span, |row| &row.span).clone())
    }
}

fn undeclared(name: &str, variables: &[Variable]) -> String {
    let near = nearest(name, variables.iter().take(1000).map(|variable| variable.name.as_str()));
    let hint = near.map(|near| format!("; did you mean {}?", quoted(near))).unwrap_or_default();
    format!("no node is named {}{hint}", quoted(name))
}

impl Variable {
    /// Checks what must hold before a table can be laid out by these states.
    fn check(&self) -> Result<(), Flaw> {
        let mut seen = foldhash::HashSet::default();
        if self.states.iter().chain([&self.name]).any(|name| name.contains('\u{fffd}')) {
            self.wrong("has a name in an unknown encoding; save the file as UTF-8")
        } else if self.states.is_empty() {
            self.wrong("has no states")
        } else if let Some(state) = self.states.iter().find(|&state| !seen.insert(state)) {
            self.wrong(&format!("lists the state {} twice", quoted(state)))
        } else {
            Ok(())
        }
    }

    fn wrong<T>(&self, message: &str) -> Result<T, Flaw> {
        flaw(self.span.clone(), format!("{} {message}", quoted(&self.name)))
    }
}
