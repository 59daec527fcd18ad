//! Checking a node's `causes`, `leak` and `absent`.

use super::prior::check_probabilities;
use crate::network::{Fault, Named, Network, Node, NodeSpec, Noisy, Rows};
use crate::text::{listing, quoted};

impl Noisy {
    pub(super) fn new(
        network: &Network,
        node: &Node,
        spec: &NodeSpec,
    ) -> Result<Option<Self>, Fault> {
        let Some(causes) = &spec.causes else {
            return match (&spec.leak, &spec.absent) {
                (None, None) => Ok(None),
                _ => Err(Fault::new(&[], "`leak` and `absent` are for a node with `causes`")),
            };
        };
        if spec.table.is_some()
            || spec.counts.is_some()
            || spec.strength.is_some()
            || spec.seen.is_some()
        {
            let message =
                "a node with `causes` is fixed, and takes no `table`, `counts` or `strength`";
            return Err(Fault::new(&["causes"], message));
        }
        let (domain, last) = (&node.domain, node.width() - 1);
        let absent = match &spec.absent {
            Some(name) => domain.state(&name.0),
            // Guessing from the order alone would silently turn a node such as [high, low] upside down.
            None => {
                domain.falsehood().or(domain.state_named("absent")).or(domain.state_named("none"))
            }
        };
        let absent = absent.filter(|&state| state == 0 || state == last);
        let message = "must name the lowest level, which is the first state or the last";
        let absent = absent.ok_or_else(|| Fault::new(&["absent"], message))?;
        let distribution = |rows: Option<&Rows>, path: &[&str]| {
            let row = match rows {
                None => Vec::from_iter((0..=last).map(|state| f64::from(state == absent))),
                Some(&Rows::Number(p)) if last == 1 && absent == 0 => vec![1.0 - p, p],
                Some(&Rows::Number(p)) if last == 1 => vec![p, 1.0 - p],
                Some(Rows::Row(row)) if row.len() == node.width() => row.clone(),
                _ => Err(Fault::new(path, format!("needs a list of {} probabilities", last + 1)))?,
            };
            let sum = check_probabilities(&row).map_err(|message| Fault::new(path, message))?;
            Ok(Vec::from_iter(row.iter().map(|p| p / sum)))
        };
        let names = || node.parents.iter().map(|&parent| &network[parent].name);
        if causes.0.is_empty() || causes.0.len() != node.parents.len() {
            let message = format!("needs one entry for each parent: {}", listing(names()));
            return Err(Fault::new(&["causes"], message));
        }
        let mut effects = Vec::new();
        for parent in node.parents.iter().map(|&parent| &network[parent]) {
            let path = ["causes", parent.name.as_str()];
            let found = causes.0.iter().find(|(name, _)| *name == parent.name);
            let Some((_, Rows::ByState(Named(entries)))) = found else {
                let example = quoted(&parent.domain.states()[0]);
                let message = "needs the effect of each state that has one, keyed like";
                return Err(Fault::new(&path, format!("{message} {example}")));
            };
            let mut by_state = vec![distribution(None, &path)?; parent.width()];
            for (name, rows) in entries {
                let path = [path[0], path[1], name.as_str()];
                let unknown =
                    || Fault::new(&path, format!("is not a state; {}", parent.domain.hint(name)));
                by_state[parent.domain.state(name).ok_or_else(unknown)?] =
                    distribution(Some(rows), &path)?;
            }
            effects.push(by_state);
        }
        let leak = distribution(spec.leak.as_ref(), &["leak"])?;
        Ok(Some(Self { leak, effects, rising: absent == 0 }))
    }
}
