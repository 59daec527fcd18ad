//! Restoring a stream state from its sections. Each function returns `None` for one that does not fit.

use super::checks::{check_alert, check_node};
use super::write_stream::Schema;
use crate::engine::state::{AlertState, Distribution, LabelInterval, StandingLabel, StreamState};
use crate::engine::validated::{are_normal_values, check_likelihood};
use crate::network::{Nanos, Network, NodeId, Subject};
use crate::propagate::{Finding, Wide};
use crate::section::Section;

/// The time of a reading from an older format that did not store it. It later becomes the key's clock.
pub const UNKNOWN_TIME: Nanos = Nanos::MIN;
/// No stored log likelihood or surprise is larger in magnitude.
const MAX_LOG: f64 = 1e12;

/// Returns all of `state` but its readings to the initial values.
pub fn reset_timeline(Schema { layout, .. }: Schema, state: &mut StreamState) {
    let labels: Vec<_> = state.readings(layout).label_nodes().collect();
    for node in labels {
        state.set_label(layout, node, None);
    }
    if !state.intervals().is_empty() {
        state.intervals_mut().clear();
    }
    state.reset_cells(layout);
    state.clock = None;
    state.counted_to = Nanos::MIN;
    state.cleared_at = Nanos::MIN;
    state.is_excluded = false;
    state.next_timer = Nanos::MAX;
    state.last_timer = Nanos::MIN;
}

/// Applies `section` to `state`. `last_label` is the node of the latest `Label` section.
pub fn restore_stream_section(
    schema: Schema,
    state: &mut StreamState,
    last_label: &mut Option<NodeId>,
    section: &Section,
) -> Option<()> {
    let Schema { network, layout } = schema;
    let check_label = |node, state: u32| {
        let node = check_node(network, node).filter(|&node| network[node].label)?;
        ((state as usize) < network[node].width()).then_some((node, state as usize))
    };
    match *section {
        Section::Reading { node, seq, time, state: bin, ref numbers } => {
            let node = check_node(network, node).filter(|&node| !network[node].label)?;
            let finding = check_finding(network, node, bin, numbers)?;
            let time = time.unwrap_or(if finding == Finding::Nothing { 0 } else { UNKNOWN_TIME });
            state.set_reading(layout, node, finding, seq, time);
        }
        Section::Clock { clock, wake, .. } => {
            state.clock = clock;
            state.next_timer = match wake {
                Some(wake) if network.reads_time() => wake,
                _ => Nanos::MAX,
            };
            state.counted_to = network.count_per.and(clock).unwrap_or(Nanos::MIN);
        }
        Section::CountedTo(time) => {
            if network.count_per.is_some() {
                state.counted_to = state.counted_to.max(time);
            }
            // In format 2 this is all that shows a timer to have fired. `Progress` overrides it.
            if Some(time) > state.clock {
                state.last_timer = time;
            }
        }
        Section::Progress { last_timer, cleared_at, is_excluded } => {
            state.last_timer = last_timer;
            state.cleared_at = cleared_at;
            state.is_excluded = is_excluded;
        }
        Section::Label { node, state: label_state, time } => {
            let (node, label_state) = check_label(node, label_state)?;
            state.set_label(
                layout,
                node,
                Some(StandingLabel { state: label_state, time, until: None }),
            );
            *last_label = Some(node);
        }
        Section::LabelEnd(until) => {
            let node = (*last_label)?;
            let label = state.readings(layout).get_label(node)?;
            state.set_label(layout, node, Some(StandingLabel { until: Some(until), ..label }));
        }
        Section::Interval { node, state: label_state, until, seq, is_override } => {
            let (node, label_state) = check_label(node, label_state)?;
            state.intervals_mut().push(LabelInterval {
                node,
                state: label_state,
                until,
                seq,
                is_override,
            });
        }
        // A node that was added later can have brought more registers.
        Section::Memory(ref registers) => {
            state.registers_mut(layout).get_mut(..registers.len())?.copy_from_slice(registers);
        }
        _ => restore_filter_section(schema, state, section)?,
    }
    Some(())
}

fn restore_filter_section(
    Schema { network, layout }: Schema,
    state: &mut StreamState,
    section: &Section,
) -> Option<()> {
    match *section {
        Section::Holding { alert, since } => {
            state.set_alert_state(check_alert(network, alert)?, AlertState::Holding(since));
        }
        Section::Raised { alert } => {
            state.set_alert_state(check_alert(network, alert)?, AlertState::Raised)
        }
        Section::Dwell { ref prior, ref belief } => {
            for (distribution, parts) in
                [(Distribution::Prior, prior), (Distribution::Belief, belief)]
            {
                state.set_distribution(
                    layout,
                    distribution,
                    &check_distribution(network, distribution, parts)?,
                );
            }
            if !belief.is_empty() {
                state.set_belief_time(layout, state.clock.unwrap_or_default());
            }
        }
        Section::BeliefTime(time) if network.dwelling().is_some() => {
            state.set_belief_time(layout, time)
        }
        Section::Watches(ref detectors) if detectors.len() == network.alerts().len() => {
            for (index, &(value, is_accepted)) in detectors.iter().enumerate() {
                match network.alerts()[index].subject {
                    Subject::Surprise if value.is_none_or(|level| level.abs() <= MAX_LOG) => {
                        state.set_detector_value(layout, index, value);
                        state.set_accepted(layout, index, is_accepted);
                    }
                    Subject::Surprise => return None,
                    Subject::Stuck(_) => state.set_detector_value(layout, index, value),
                    _ => {}
                }
            }
        }
        _ => return None,
    }
    Some(())
}

fn check_finding<'a>(
    network: &Network,
    id: NodeId,
    state: Option<u32>,
    numbers: &'a [f64],
) -> Option<Finding<'a>> {
    let node = &network[id];
    let state = match state {
        None if numbers.is_empty() => return Some(Finding::Nothing),
        _ if node.is_normal() => {
            return are_normal_values(network, id, numbers).then_some(Finding::Numbers(numbers));
        }
        None => {
            return check_likelihood(network, id, numbers)
                .ok()
                .map(|()| Finding::Likelihood(numbers));
        }
        Some(state) => Some(state as usize).filter(|&state| state < node.width())?,
    };
    // A reading can have outlived its node's `noise` in format 2.
    if numbers.is_empty() || node.timing().noise.is_none() {
        return Some(Finding::State(state));
    }
    let are_logs = numbers.len() == node.width() && numbers.iter().all(|log| log.abs() < MAX_LOG);
    are_logs.then_some(Finding::Measured(state, numbers))
}

/// A distribution over the dwelling root's states, or an empty one. It has a zero wherever the root's
/// row does. A prior has no other, unless the network expects zeros there.
pub fn check_distribution(
    network: &Network,
    distribution: Distribution,
    parts: &[(f64, i64)],
) -> Option<Vec<Wide>> {
    if parts.is_empty() {
        return Some(Vec::new());
    }
    let (root, _) = network.dwelling()?;
    let is_valid = |(&(mantissa, exponent), &row): (&(f64, i64), &f64)| {
        if mantissa == 0.0 {
            network[root].has_zero || distribution == Distribution::Belief
        } else {
            row > 0.0 && (1.0..2.0).contains(&mantissa) && (i64::MIN >> 18..=1).contains(&exponent)
        }
    };
    let is_valid = parts.len() == network[root].width()
        && parts.iter().zip(network.priors(root)).all(is_valid)
        && parts.iter().any(|(mantissa, _)| *mantissa > 0.0);
    is_valid
        .then(|| parts.iter().map(|&(mantissa, exponent)| Wide::new(mantissa, exponent)).collect())
}
