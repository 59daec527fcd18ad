//! From bytes to the state.

use super::framing::Unreadable;
use crate::engine::Damage;
use crate::section::Section;
use crate::service::Dispatcher;

impl From<Damage> for Unreadable {
    fn from(Damage(cause): Damage) -> Self {
        Self::Damaged(cause)
    }
}

/// Applies one run of sections. Runs come oldest first, and [`finish`] after the last.
pub fn restore(state: &mut Dispatcher, mut bytes: &[u8]) -> Result<(), Unreadable> {
    while !bytes.is_empty() {
        match Section::take(&mut bytes)? {
            Section::Notifications { whole, queued, gone } => {
                state.notifications.restore(whole, &queued, &gone)
            }
            Section::Published { topic, raised } => state.published.set(topic, raised),
            Section::Receipts { note, digests } => state.receipts.restore(note, digests),
            section => state.engine.restore_section(&section)?,
        }
    }
    Ok(())
}

/// Checks what no one section shows, and makes the state ready for use.
pub fn finish(state: &mut Dispatcher) -> Result<(), Unreadable> {
    Ok(state.engine.finish_restore()?)
}
