//! What systemd is told, if it is there.

use sd_notify::NotifyState;

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        tracing::warn!("cannot notify the service manager: {error}");
    }
}

pub fn ready() {
    notify(&[NotifyState::Ready]);
}

pub fn reloading() {
    notify(&Vec::from_iter(
        [NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now()),
    ));
}

pub fn alive() {
    notify(&[NotifyState::Watchdog]);
}

pub fn stopping() {
    notify(&[NotifyState::Stopping]);
}
