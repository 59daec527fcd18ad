//! Checking a node's settings for time, forgetting and noise.

use crate::network::duration::nanos;
use crate::network::{Fault, HalfLife, Network, Node, NodeSpec, Readings, Spelled, Timing};
use crate::posterior::normal::ENOUGH;

impl Timing {
    pub(super) fn new(network: &Network, node: &Node, spec: &NodeSpec) -> Result<Self, Fault> {
        let finite = |key, text: &Option<Spelled>| {
            text.iter().find(|text| text.0 != "forever").map(|text| nanos(key, &text.0)).transpose()
        };
        let wrong = |key, message: &str| Err(Fault::new(&[key], message));
        let half_life = match spec.half_life.as_ref().and_then(|text| text.0.parse::<f64>().ok()) {
            Some(weight) if weight > 0.0 && weight.is_finite() => Some(HalfLife::Weight(weight)),
            Some(_) => {
                return wrong(
                    "half_life",
                    "must be a positive number, or a duration such as \"7d\"",
                );
            }
            None => finite("half_life", &spec.half_life)?.map(HalfLife::Time),
        };
        let dwell = finite("dwell", &spec.dwell)?.map_or(f64::INFINITY, |dwell| dwell as f64);
        let (ttl, noise) = (finite("ttl", &spec.ttl)?, spec.noise);
        let dwell = spec.dwell.as_ref().map(|_| dwell);
        let (has_noise, dwells) = (noise.is_some(), dwell.is_some());
        let is_positive = noise.is_none_or(|noise| noise > 0.0 && noise.is_finite());
        let forgets_all = matches!((half_life, node.normal()), (Some(HalfLife::Weight(weight)), Some(normal))
if spec.mean.is_none() && (1.0 - (-weight.recip()).exp2()).recip() <= ENOUGH + normal.follows.len() as f64);
        match () {
            _ if half_life.is_some() && !node.learns() => {
                wrong("half_life", "a fixed table has nothing to forget; give it a `strength`")
            }
            _ if forgets_all => wrong(
                "half_life",
                "is so short that the node would never have enough values to say anything",
            ),
            _ if !is_positive => wrong("noise", "must be a positive number"),
            _ if has_noise && node.domain.edges().len() < 2 => {
                wrong("noise", "needs two or more `edges`")
            }
            _ if has_noise && node.label => {
                wrong("noise", "a label is the truth, and has no noise")
            }
            _ if dwells && !node.parents.is_empty() => {
                wrong("dwell", "is for a node with no parents")
            }
            _ if dwells && network.dwelling.is_some() => {
                wrong("dwell", "another node has it, and only one may")
            }
            _ if dwells && network.readings != Readings::PerEvent => wrong(
                "dwell",
                "needs `readings = \"per_event\"`, or a standing reading would count again and again",
            ),
            _ => Ok(Self { ttl, half_life, noise, dwell }),
        }
    }
}
