//! What `clear`, `reset` and `accept` do to a key's stream state. Their changes to the counts are not
//! replayed, and so are not here.

use super::{alerts, dwell, health, learn, time};
use crate::engine::context::KeyContext;
use crate::engine::log::Command;
use crate::engine::state::{AlertState, Distribution};
use crate::network::{Nanos, Subject};

/// Applies `command` at `now`, which is not before the key's clock.
pub fn apply_command(key: &mut KeyContext, command: Command, now: Nanos) {
    if key.network.reads_time() {
        time::advance_time(key, now);
    }
    learn::credit_time(key, now);
    match command {
        Command::Clear => {
            withdraw_everything(key);
            health::reset_surprise(key);
        }
        Command::Reset => health::reset_surprise(key),
        Command::Accept => accept_surprise(key, now),
    }
    dwell::relax(key, now);
    // A key that has had no event has no alerts.
    if key.state().has_had_event() {
        alerts::evaluate_alerts(key, now, command == Command::Clear);
        time::plan_timer(key, now);
    }
    let stream = key.stream_mut();
    stream.is_excluded = false;
    stream.last_timer = Nanos::MIN;
}

fn withdraw_everything(key: &mut KeyContext) {
    let standing: Vec<_> = key.readings().standing_nodes().collect();
    for node in standing {
        key.withdraw_node(node);
    }
    let network = key.network;
    let layout = key.layout;
    let stream = key.stream_mut();
    stream.cleared_at = stream.clock.unwrap_or(Nanos::MIN);
    network.program.withdraw(stream.registers_mut(layout), |_| true);
    stream.set_distribution(layout, Distribution::Prior, &[]);
    stream.set_distribution(layout, Distribution::Belief, &[]);
}

/// Clears each alert on surprise until the surprise has passed, and restarts every `baseline`.
fn accept_surprise(key: &mut KeyContext, now: Nanos) {
    let network = key.network;
    let layout = key.layout;
    for (index, alert) in network.alerts().iter().enumerate() {
        if alert.subject == Subject::Surprise {
            let level = alerts::measure_level(key, index);
            alerts::set_alert_state(key, index, AlertState::Quiet, level, now, false);
            key.stream_mut().set_detector_value(layout, index, None);
            key.stream_mut().set_accepted(layout, index, true);
        }
    }
    network.program.restart_baselines(key.stream_mut().registers_mut(layout));
}
