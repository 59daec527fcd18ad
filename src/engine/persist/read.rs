//! Restoring the engine from runs of sections.

use std::collections::BTreeMap;

use super::checks::{
    EntryChecker, check_alert, check_change, check_node, check_nodes, check_seals,
};
use super::format2::{self, OldHistory};
use super::read_log::{is_consistent, restore_header, restore_log_section};
use super::read_stream::{UNKNOWN_TIME, reset_timeline, restore_stream_section};
use super::write_stream::Schema;
use crate::engine::context::KeyStore;
use crate::engine::counts::{RowBeforeJump, RowGuard, RowId};
use crate::engine::keys::{KeyId, KeyState, LateRun, Listening, Notice, RevealedEpisode};
use crate::engine::log::AlertChange;
use crate::engine::process::MIN_LATE_EVENTS;
use crate::engine::state::StreamState;
use crate::engine::step::{conflicts, dwell};
use crate::network::{Network, NodeId};
use crate::posterior::change::Detector;
use crate::posterior::normal;
use crate::posterior::partition::{Bounds, Partition};
use crate::section::{self, Row, Section};

/// Stored state that no release writes.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Damage(pub String);

/// What the next section may refer back to.
#[derive(Debug, Default)]
pub struct Restorer {
    current_key: Option<KeyId>,
    last_row: Option<RowId>,
    last_label: Option<NodeId>,
    /// The state of the next `Segment` or `ReplayCursor`, while it is read.
    nested_state: Option<StreamState>,
    checker: EntryChecker,
    /// The histories of format 2, which are converted at the end.
    old_histories: BTreeMap<KeyId, OldHistory>,
    has_unknown_times: bool,
}

impl Restorer {
    /// Applies the next section. Sections come oldest first, and [`finish`](Self::finish) after the last.
    pub fn restore_section(
        &mut self,
        store: &mut KeyStore,
        section: &Section,
    ) -> Result<(), Damage> {
        self.restore_fleet_section(store, section).ok_or_else(|| {
            Damage(format!("a section does not fit the model: {:.100}", format!("{section:?}")))
        })
    }

    fn restore_fleet_section(&mut self, store: &mut KeyStore, section: &Section) -> Option<()> {
        match *section {
            Section::Totals { seq, events } if seq.max(events) < 1 << 62 => {
                store.fleet.seq = seq;
                store.fleet.event_count = events;
            }
            Section::SharedRow(ref row) => {
                let id = check_row(&store.network, row, true)?;
                store.fleet.set_shared_row(id, &row.data, row.gained_at);
                self.last_row = Some(id);
            }
            Section::SharedRowGuard(ref guard) => {
                let row = self.last_row.take().filter(|row| store.network[row.0].shared)?;
                let guard = check_guard(&store.network, row, guard)?;
                store.fleet.shared.modify_row(row).set_guard(row, guard);
            }
            Section::Forgotten { key } => {
                if let Some(id) = store.keys.find(Some(key)) {
                    store.remove_key(id);
                    self.old_histories.remove(&id);
                }
                store.fleet.tombstones.remove(key);
                self.current_key = None;
            }
            Section::Tombstone { key, sequence, seq } => {
                store.fleet.tombstones.insert(key, sequence, seq)
            }
            Section::Listening { until, resumed } => {
                store.fleet.listening = Listening { until, resumed }
            }
            Section::Key { name, whole, last_event, next_sequence } => {
                let id = store
                    .keys
                    .find(name)
                    .unwrap_or_else(|| store.insert_key(name.unwrap_or_default()));
                let state = &mut store.keys[id];
                if whole {
                    *state = KeyState::new(&store.layout);
                    self.old_histories.remove(&id);
                }
                reset_timeline(
                    Schema { network: &store.network, layout: &store.layout },
                    &mut state.stream,
                );
                state.clear_details();
                state.arrived = 0;
                state.last_event = last_event;
                state.next_sequence = next_sequence;
                self.current_key = Some(id);
                self.nested_state = None;
            }
            _ => {
                let id = self.current_key?;
                let schema = Schema { network: &store.network, layout: &store.layout };
                self.restore_key_section(schema, id, &mut store.keys[id], section)?;
            }
        }
        Some(())
    }

    fn restore_key_section(
        &mut self,
        schema: Schema,
        id: KeyId,
        key: &mut KeyState,
        section: &Section,
    ) -> Option<()> {
        let network = schema.network;
        match *section {
            Section::Row(ref row) => {
                let id = check_row(network, row, false)?;
                key.counts_mut().set(id, &row.data, row.gained_at);
                self.last_row = Some(id);
            }
            Section::RowGuard(ref guard) => {
                let row = self.last_row.take().filter(|row| !network[row.0].shared)?;
                key.counts_mut().set_guard(row, check_guard(network, row, guard)?);
            }
            Section::NoHistory => {
                key.history = None;
                self.old_histories.remove(&id);
            }
            Section::History { horizon, ref seals, .. } => {
                let history = self.old_histories.entry(id).or_default();
                history.horizon = horizon;
                history.seals = check_seals(network, seals)?;
            }
            Section::Entries { bytes, .. } => {
                self.old_histories.get_mut(&id)?.push_entries(bytes)?
            }
            Section::Log(ref header) => restore_header(schema, &mut key.history, header)?,
            Section::NestedState => self.nested_state = Some(StreamState::new(schema.layout)),
            Section::Segment { .. }
            | Section::SegmentBytes { .. }
            | Section::DroppedSegment { .. }
            | Section::Edit { .. }
            | Section::AppliedEdit { .. }
            | Section::ReplayCursor { .. } => {
                let history = key.history.as_mut()?;
                restore_log_section(
                    schema,
                    history,
                    &mut self.checker,
                    self.nested_state.take(),
                    section,
                )?;
            }
            Section::Packet { .. }
            | Section::Detector { .. }
            | Section::LateRun { .. }
            | Section::Notice { .. }
            | Section::UnreportedAlert { .. }
            | Section::ForWantOfEvidence
            | Section::UnreportedExpiry { .. }
            | Section::UnreportedSilence => restore_details(network, key, section)?,
            _ => {
                self.has_unknown_times |= matches!(section, Section::Reading { time: None, state, numbers, .. } if state.is_some() || !numbers.is_empty());
                if let (Section::Clock { arrived, .. }, None) = (section, &self.nested_state)
                    && network.reads_time()
                {
                    key.arrived = *arrived;
                }
                let state = self.nested_state.as_mut().unwrap_or(&mut key.stream);
                restore_stream_section(schema, state, &mut self.last_label, section)?;
            }
        }
        Some(())
    }

    /// Checks what no one section shows, converts the histories of format 2, and computes what follows
    /// from the keys.
    pub fn finish(mut self, store: &mut KeyStore) -> Result<(), Damage> {
        store.has_uncovered_histories = true;
        let has_zeros = store.network.ids().any(|node| store.network[node].has_zero);
        for id in store.list_ids() {
            let damage = |store: &KeyStore| {
                let key =
                    store.keys.get_name(id).map_or("with no name".into(), crate::text::quoted);
                Damage(format!("the history of the key {key} is inconsistent"))
            };
            if has_zeros {
                store.with_key(id, |key| {
                    dwell::carry_in(key, None);
                    conflicts::reconcile(key);
                });
            }
            if let Some(old) = self.old_histories.remove(&id) {
                format2::convert_history(store, id, old, &mut self.checker)
                    .ok_or_else(|| damage(store))?;
            }
            if self.has_unknown_times {
                date_readings(store, id);
            }
            let state = &mut store.keys[id];
            if let Some(history) = &mut state.history {
                history.trim_details();
                if !is_consistent(history, store.fleet.seq) {
                    return Err(damage(store));
                }
            }
            if state.is_pending() {
                store.fleet.pending_keys.insert(id);
            }
            if state.details().late_run.is_some_and(|run| run.event_count >= MIN_LATE_EVENTS) {
                store.fleet.late_keys.insert(id);
            }
        }
        store.measure_histories();
        store.fleet.message_count = 0;
        Ok(())
    }
}

/// Dates the readings whose time was not stored from the key's clock.
fn date_readings(store: &mut KeyStore, id: KeyId) {
    let layout = &store.layout;
    let state = &mut store.keys[id].stream;
    let old = state.clone();
    let readings = old.readings(layout);
    for (node, finding) in
        readings.findings().filter(|(node, _)| readings.get_time(*node) == UNKNOWN_TIME)
    {
        state.set_reading(
            layout,
            node,
            finding,
            readings.get_seq(node).unwrap_or(0),
            old.clock.unwrap_or(0),
        );
    }
}

fn restore_details(network: &Network, key: &mut KeyState, section: &Section) -> Option<()> {
    let clock = key.stream.clock.unwrap_or_default();
    let details = key.details_mut();
    match *section {
        Section::Packet { digest, time } => details.last_packet = Some((digest, time)),
        Section::Detector { alert, ref numbers } => {
            details
                .detectors
                .insert(check_alert(network, alert)?, Detector::from_numbers(numbers)?);
        }
        Section::LateRun { event_count, offset, offset_count, offset_since, is_clock_wrong } => {
            details.late_run =
                Some(LateRun { event_count, offset, offset_count, offset_since, is_clock_wrong });
        }
        Section::Notice { ref change, late: None } => {
            details.notices.push(Notice::Alert(check_change(network, change)?))
        }
        Section::Notice { ref change, late: Some((until, ref blamed)) } => {
            let episode = RevealedEpisode { until, blamed_nodes: check_nodes(network, blamed)? };
            details.notices.push(Notice::LateAlert(check_change(network, change)?, episode));
        }
        Section::UnreportedAlert { alert, raised, level } => {
            let change = section::AlertChange {
                alert,
                is_raised: raised,
                is_expired: false,
                level,
                time: clock,
            };
            details.notices.push(Notice::Alert(check_change(network, &change)?));
        }
        Section::ForWantOfEvidence => match details.notices.last_mut()? {
            Notice::Alert(AlertChange { is_expired, .. }) => *is_expired = true,
            _ => return None,
        },
        Section::UnreportedExpiry { node } => {
            details.notices.push(Notice::Expired(check_node(network, node)?))
        }
        Section::UnreportedSilence => details.notices.push(Notice::Silence),
        _ => return None,
    }
    Some(())
}

/// The id of a stored row, if it fits the model. `is_for_fleet` says that it is shared, or a pool.
fn check_row(network: &Network, row: &Row, is_for_fleet: bool) -> Option<RowId> {
    let id = check_node(network, row.node)?;
    let node = &network[id];
    if !node.learns() || row.row as usize >= node.rows() {
        return None;
    }
    let prior = network.prior(id, row.row as usize);
    let is_valid = if is_for_fleet {
        node.can_store_for_fleet(prior, &row.data)
    } else {
        !node.shared && node.can_store(prior, &row.data)
    };
    is_valid.then_some((id, row.row))
}

fn check_guard(
    network: &Network,
    (id, row): RowId,
    stored: &section::RowGuard,
) -> Option<RowGuard> {
    let node = &network[id];
    let mut guard = RowGuard { recent_times: stored.recent_times.clone(), ..RowGuard::default() };
    for (bounds, data) in &stored.partitions {
        if !(node.is_normal() && data.len() == node.cells() && normal::is_sound(data)) {
            return None;
        }
        let bounds = bounds.iter().map(|&(centre, squares)| Bounds { centre, squares }).collect();
        guard.partitions.push(Partition { bounds, data: data.to_vec() });
    }
    if let Some((jump_time, later_weight, gained_at, ref data)) = stored.before_jump {
        if !node.can_store(network.prior(id, row as usize), data) {
            return None;
        }
        guard.before_jump =
            Some(RowBeforeJump { jump_time, later_weight, data: data.to_vec(), gained_at });
    }
    Some(guard)
}
