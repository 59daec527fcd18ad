//! Checking one node: its states, then its parents, then its table.

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::prior::prior;
use super::seen;
use crate::network::{
    Domain, Family, Fault, MAX_CELLS, Network, Node, NodeId, NodeSpec, Noisy, Normal, Predict,
    Timing,
};
use crate::text::quoted;

pub(super) const POOLED_AND_SHARED: &str =
    "gives each key its own counts, and `shared` gives all the same; choose one";

/// Domains by their states and the bits of their edges, so that like nodes share one.
pub(super) type Domains<'a> = HashMap<(SmallVec<[&'a str; 8]>, Option<Vec<u64>>), Arc<Domain>>;

impl Network {
    /// A node with its states, but no parents or table yet.
    pub(super) fn declare<'a>(
        &self,
        name: &str,
        spec: &'a NodeSpec,
        domains: &mut Domains<'a>,
    ) -> Result<Node, Fault> {
        if name == "op" || name.is_empty() || self.input.sequence.as_deref() == Some(name) {
            let message = format!("{} is reserved; choose another name", quoted(name));
            return Err(Fault::new(&[], message));
        }
        if self.id(name).is_some() {
            return Err(Fault::new(&[], format!("there is already a node named {}", quoted(name))));
        }
        let states = spec.states.iter().flatten().map(|state| state.0.as_str());
        let edges = spec.edges.as_ref().map(|edges| edges.iter().map(|x| x.to_bits()).collect());
        let (key, field) = ((states.collect(), edges), spec.field.as_deref().unwrap_or(name));
        let domain = match domains.get(&key) {
            _ if spec.spellings.is_some()
                || spec.family.is_some()
                || self.input.codes_of(field).is_some() =>
            {
                &Arc::new(Domain::new(spec, &self.input, field)?)
            }
            Some(domain) => domain,
            None => domains.entry(key).or_insert(Arc::new(Domain::new(spec, &self.input, field)?)),
        };
        let unknown =
            |name| Fault::new(&["otherwise"], format!("must be a state; {}", domain.hint(name)));
        let otherwise = spec
            .otherwise
            .as_ref()
            .map(|name| domain.state(&name.0).ok_or_else(|| unknown(&name.0)));
        let unknown_normal = || Arc::new(Normal { priors: Vec::new(), follows: Vec::new() });
        let learns = spec.table.is_none() || spec.strength.is_some() || self.strength.is_some();
        let can_pool = learns && spec.causes.is_none() && spec.family.is_none();
        let pooled = spec.pooled.unwrap_or(self.pooled && can_pool && spec.shared != Some(true));
        let obstacle = match () {
            _ if spec.shared == Some(true) => Some(POOLED_AND_SHARED),
            _ if !can_pool => {
                Some("is for a table that learns, and not for a fixed or a normal node")
            }
            _ if self.predict == Predict::Map => {
                Some("can give prior counts under 1, so it needs `predict = \"mean\"`")
            }
            _ => None,
        };
        if pooled && let Some(obstacle) = obstacle {
            return Err(Fault::new(&["pooled"], obstacle));
        }
        Ok(Node {
            otherwise: otherwise.transpose()?.map(|state| state as u32),
            name: name.into(),
            parents: SmallVec::new(),
            width: domain.states().len() as u32,
            domain: domain.clone(),
            label: spec.label,
            family: match spec.family {
                // Its parameters come with its table.
                Some(_)
                    if spec.mean.is_some()
                        && spec.strength.is_none()
                        && self.strength.is_none() =>
                {
                    Family::FixedNormal(unknown_normal())
                }
                Some(_) => Family::Normal(unknown_normal()),
                None if learns && spec.causes.is_none() => Family::Dirichlet,
                None => Family::Fixed,
            },
            seen: None,
            shared: spec.shared.unwrap_or(self.shared && spec.pooled != Some(true)),
            pooled,
            has_zero: false,
            timing: None,
            rows: 1,
            prior_at: 0,
        })
    }

    pub(super) fn parents(&self, spec: &NodeSpec) -> Result<SmallVec<[NodeId; 4]>, Fault> {
        let wrong = |message| Fault::new(&["parents"], message);
        let mut parents = SmallVec::new();
        let causes =
            spec.causes.iter().filter(|_| spec.parents.is_empty()).flat_map(|causes| &causes.0);
        for name in spec.parents.iter().chain(causes.map(|(name, _)| name)) {
            let parent = self.id(name).ok_or_else(|| wrong(self.no_such_node(name)))?;
            if parents.contains(&parent) {
                return Err(wrong(format!("{} is listed twice", quoted(name))));
            }
            if self[parent].is_normal() {
                return Err(wrong(format!(
                    "{} is a normal node, which can only be a leaf; give it `edges`, or use `follows`",
                    quoted(name)
                )));
            }
            parents.push(parent);
        }
        Ok(parents)
    }

    /// Gives `node` its table. The prior is stored only once it has passed every check.
    pub(super) fn tabulate(&mut self, mut node: Node, spec: &NodeSpec) -> Result<Node, Fault> {
        if node.is_normal() {
            node.rows = self.count_rows(&node)?;
            let normal = Arc::new(Normal::new(self, &node, spec)?);
            node.family =
                if node.learns() { Family::Normal(normal) } else { Family::FixedNormal(normal) };
        } else if spec.mean.is_some() || spec.sd.is_some() || spec.follows.is_some() {
            return Err(Fault::new(
                &[],
                "`mean`, `sd` and `follows` are for a node with `family = \"normal\"`",
            ));
        }
        node.timing =
            Some(Timing::new(self, &node, spec)?).filter(|t| *t != Timing::default()).map(Arc::new);
        if let Some(noisy) = Noisy::new(self, &node, spec)? {
            let family = Family::NoisyMax(Arc::new(noisy));
            return Ok(Node { family, has_zero: true, rows: 0, ..node });
        }
        node.rows = self.count_rows(&node)?;
        let prior =
            if node.is_normal() { vec![1.0; node.rows()] } else { prior(self, &node, spec)? };
        node.seen = spec
            .seen
            .as_ref()
            .map(|rows| seen::seen(self, &node, &prior, rows).map(Arc::new))
            .transpose()?;
        Ok(self.keep_prior(node, prior))
    }

    pub(super) fn count_rows(&self, node: &Node) -> Result<u32, Fault> {
        let rows: f64 = node.parents.iter().map(|&parent| self[parent].width() as f64).product();
        let cells = rows * node.width() as f64;
        if cells + self.priors.len() as f64 > MAX_CELLS as f64 {
            let message = format!(
                "the table is too large: its {cells} cells bring the model to {}, and it may have \
                 {MAX_CELLS}; use fewer parents or states, or `causes`",
                cells + self.priors.len() as f64
            );
            return Err(Fault::too_large(&["parents"], message));
        }
        Ok(rows as u32)
    }

    pub(super) fn keep_prior(&mut self, mut node: Node, prior: Vec<f64>) -> Node {
        // A belief that is carried for ever keeps the zeros that readings put in it.
        node.has_zero = prior.contains(&0.0) || node.timing().dwell == Some(f64::INFINITY);
        node.prior_at = self.priors.len() as u32;
        self.learning_cells += if node.learns() { prior.len() } else { 0 };
        self.priors.extend(prior);
        node
    }
}
