//! From a log entry to a call of the step function.

use crate::engine::context::{KeyContext, Pass};
use crate::engine::log::{AlertChange, DecodedEntry, Entry, EntryKind, LogPosition};
use crate::engine::report::Report;
use crate::engine::step::{self, EventBuffers, EventInput, EventOutcome};

/// The buffers for stepping through entries.
#[derive(Debug, Default)]
pub struct EntryRunner {
    pub entry: DecodedEntry,
    /// After an event's step, `buffers.event` has its derived readings.
    pub buffers: EventBuffers,
}

impl EntryRunner {
    /// Applies the decoded entry, which is at `position`. The key's output then has only this step's.
    ///
    /// Returns `None` unless it is an event that was accepted. One that a correction has made
    /// impossible is skipped, as it would have been rejected in order.
    pub fn run_entry(
        &mut self,
        key: &mut KeyContext,
        position: LogPosition,
        report: Option<&mut Report>,
    ) -> Option<EventOutcome> {
        debug_assert_ne!(key.pass, Pass::Live, "an entry was applied live when it arrived");
        key.scratch.output.clear();
        let network = key.network;
        let layout = key.layout;
        let event = self.entry.event();
        let meta = self.entry.meta;
        // A model edit or a restart with no history can leave an entry before the clock.
        let time = key.stream().clock.map_or(position.time, |clock| clock.max(position.time));
        let input = EventInput { event, time: Some(time), seq: position.seq(), meta };
        match meta.kind {
            EntryKind::Event | EntryKind::Direct if event.is_empty() => {}
            EntryKind::Event => {
                self.buffers.event.load(network, event).ok()?;
                return step::apply_event(key, &mut self.buffers, &input, report).ok();
            }
            EntryKind::Direct => {
                self.buffers.event.load_direct(network, event).ok()?;
                return step::apply_event(key, &mut self.buffers, &input, report).ok();
            }
            EntryKind::BeforeHistory(event_time) => {
                self.buffers.event.load(network, event).ok()?;
                step::apply_old_event(key, &mut self.buffers, &input, event_time);
            }
            EntryKind::Command(command, time) => step::apply_command(key, command, time),
            EntryKind::Registers => {
                let registers = key.stream_mut().registers_mut(layout);
                for (register, &value) in registers.iter_mut().zip(&self.entry.registers) {
                    *register = value;
                }
            }
        }
        None
    }

    /// Decodes and applies an entry that is not edited. The alerts end as the log has them.
    pub fn follow_entry(&mut self, key: &mut KeyContext, entry: Entry) -> Option<EventOutcome> {
        self.entry.decode(entry.body);
        let outcome = self.run_entry(key, entry.position, None);
        align_step_alerts(key, &self.entry.alerts);
        outcome
    }
}

/// Sets each alert as if the key's last step had made the changes `logged`, in place of its own.
///
/// The two differ for alerts on rates, which are not replayed, and under tables that have learned since.
pub fn align_step_alerts(key: &mut KeyContext, logged: &[AlertChange]) {
    let (state, scratch) = key.split_stream_mut();
    let computed = &scratch.output.alert_changes;
    for change in computed.iter().chain(logged) {
        let is_same_alert = |other: &&AlertChange| other.index == change.index;
        let is_raised = match logged.iter().rfind(is_same_alert) {
            Some(last) => last.is_raised,
            None => !computed.iter().find(is_same_alert).unwrap_or(change).is_raised,
        };
        state.set_raised(change.index, is_raised);
    }
}
