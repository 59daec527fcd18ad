//! Questions about several keys.

use itertools::Itertools;

use super::beliefs::{report_rows, report_state};
use crate::engine::context::KeyStore;
use crate::engine::counts::RowId;
use crate::engine::keys::{KEYLESS, KeyId};
use crate::engine::process::commands::reject_unknown_key;
use crate::engine::process::{pending, present, reply};
use crate::engine::rejection::Result;
use crate::engine::report::{Report, Span, Update};
use crate::engine::step::rates::{self, Rate};
use crate::network::{NodeId, Subject};
use crate::text::Name;

/// One page of keys, in no particular order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct KeyPage {
    /// The keys.
    pub keys: Vec<Name>,
    /// Where the next page starts, unless this is the last.
    pub next: Option<u32>,
}

pub fn list_keys(store: &KeyStore, cursor: KeyId, limit: usize) -> KeyPage {
    let mut ids = store.keys.ids(cursor.max(KEYLESS + 1));
    let names = ids.by_ref().take(limit).filter_map(|id| store.keys.get_name(id));
    KeyPage { keys: names.map(Name::from).collect(), next: ids.next() }
}

/// One key's rate of a state: the shapes of its Beta distribution, and its data alone.
#[derive(Clone, Debug)]
pub struct Arm {
    pub key: Name,
    pub shapes: [f64; 2],
    pub data: [f64; 2],
}

/// Some keys' rates in a learning row.
pub fn list_rates(
    store: &mut KeyStore,
    names: &[Name],
    row: RowId,
    state: usize,
) -> Result<Vec<Arm>> {
    let mut arms = Vec::new();
    for name in names {
        let id = store.keys.find(Some(name)).ok_or_else(|| reject_unknown_key(Some(name)))?;
        pending::finish_blocking_replays(store, Some(name));
        let Rate { shapes, data } = store.with_key(id, |key| {
            present::advance_to_present(key);
            rates::get_rate(key, row, state)
        });
        arms.push(Arm { key: name.clone(), shapes, data });
    }
    Ok(arms)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Among {
    /// Every key, and the events that have none if there have been any.
    All,
    /// Those that have an alert raised. Only a live engine knows them.
    Alerted,
}

/// What is wanted of each key, besides its raised alerts.
#[derive(Clone, Debug)]
pub struct Survey {
    pub among: Among,
    /// Those whose beliefs are wanted, by default the watched ones.
    pub nodes: Option<std::sync::Arc<[Name]>>,
    /// Whether their learning rows are too.
    pub estimates: bool,
    /// The alert whose recent surprise is too.
    pub surprise: Option<usize>,
}

/// The alerts that were last reported as raised for the keys `names`, or else for the first `limit`
/// keys that have any.
pub fn list_standing_alerts(
    store: &mut KeyStore,
    names: Option<Vec<&Name>>,
    limit: usize,
    report: &mut Report,
) -> Vec<(Option<Name>, Span)> {
    let ids: Vec<_> = match names {
        Some(names) => {
            names.into_iter().filter_map(|name| store.keys.find(Some(name))).sorted().collect()
        }
        None => store.raised_keys.0.iter().kmerge().dedup().take(limit).copied().collect(),
    };
    let message_count = store.fleet.message_count;
    let mut standing = Vec::new();
    for id in ids {
        let alerts = store.with_key(id, |key| {
            present::advance_to_present(key);
            let active = reply::report_active_alerts(key, report);
            let mut alerts = report.alerts(active).to_vec();
            alerts.retain(|alert| key.state().is_reported_raised(alert.index));
            report.add_alerts(alerts.into_iter())
        });
        if !alerts.is_empty() {
            standing.push((store.keys.get_name(id).map(Name::from), alerts));
        }
    }
    store.fleet.message_count = message_count;
    standing
}

/// The next key from `cursor`, which starts at zero and is moved past it, with its beliefs in
/// `nodes` and its raised alerts. A key that exists throughout a survey is visited once.
///
/// A survey must stay quick, so it shows a key with a pending replay as it was before that.
pub fn survey_next_key(
    store: &mut KeyStore,
    survey: &Survey,
    cursor: &mut KeyId,
    nodes: &[NodeId],
    report: &mut Report,
) -> Option<(Option<Name>, Update)> {
    let first =
        if store.keys[KEYLESS].has_had_event() { *cursor } else { (*cursor).max(KEYLESS + 1) };
    let id = match survey.among {
        Among::All => store.keys.ids(first).next(),
        Among::Alerted => {
            store.raised_keys.0.iter().filter_map(|keys| keys.range(first..).next()).min().copied()
        }
    }?;
    *cursor = id + 1;
    store.cover_nodes(nodes.iter().copied());
    // The model may have been reloaded since the survey was made.
    let alerts = store.network.alerts();
    let surprise_index = survey
        .surprise
        .filter(|&index| alerts.get(index).is_some_and(|alert| alert.subject == Subject::Surprise));
    let message_count = store.fleet.message_count;
    let update = store.with_key(id, |key| {
        present::advance_to_present(key);
        let update = report_state(key, nodes, report);
        Update {
            estimates: report_rows(key, if survey.estimates { nodes } else { &[] }, report),
            surprise: surprise_index
                .and_then(|index| key.stream().get_detector_value(key.layout, index)),
            ..update
        }
    });
    store.fleet.message_count = message_count;
    Some((store.keys.get_name(id).map(Name::from), update))
}
