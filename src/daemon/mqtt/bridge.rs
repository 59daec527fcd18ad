//! Both directions together, each connecting again whenever it has to.

use std::time::Duration;

use anyhow::Result;
use tokio::sync::watch;
use tracing::warn;

use super::broker::Lost;
use super::link::{Bridge, Link};
use super::{intake, publisher};
use crate::daemon::{Conversation, Health, Stop, stopped};

/// The shortest and longest waits before connecting again.
const BACK_OFF: std::ops::RangeInclusive<Duration> =
    Duration::from_millis(100)..=Duration::from_secs(10);

impl Bridge {
    /// Runs until told to stop. It fails only if the broker refuses it from the start.
    pub fn run(
        self,
        conversation: Conversation,
        stop: Stop,
        health: watch::Sender<Health>,
    ) -> impl Future<Output = Result<()>> {
        // It has every update from this call on, however late it is first polled.
        let mailbox = conversation.engine.hub.join_for_all();
        async move {
            let (bridge, reads) = (&self, !self.patterns.is_empty());
            let (finish, finished) = watch::channel(false);
            let publisher = publisher::Publisher::new(bridge, &conversation, mailbox, &health);
            let taking = async {
                let intake = intake::Intake::new(bridge, &conversation);
                match reads {
                    true => bridge.stay_connected(intake, stop, &health).await?,
                    false => stopped(&mut stop.clone()).await,
                }
                // What the last events changed is still to be published.
                finish.send_replace(true);
                Ok(())
            };
            tokio::try_join!(taking, bridge.stay_connected(publisher, finished, &health)).map(drop)
        }
    }

    async fn stay_connected<L: Link>(
        &self,
        mut link: L,
        mut stop: Stop,
        health: &watch::Sender<Health>,
    ) -> Result<()> {
        let (location, job) = (&self.broker.location, L::JOB);
        let tell = |cause| health.send_modify(|health| health.set_obstacle(job, cause));
        let (mut wait, mut has_worked) = (*BACK_OFF.start(), false);
        loop {
            tell(Some(format!("not connected to {location} for {job}")));
            let (start, mut was_ready) = (tokio::time::Instant::now(), false);
            let ready = || {
                (has_worked, was_ready) = (true, true);
                tell(None);
            };
            let cause = match link.session(&mut stop, ready).await {
                Ok(()) | Err(Lost::Engine) => return Ok(()),
                Err(Lost::Refused(cause)) if !has_worked => {
                    return Err(cause.context(format!("cannot use {location}")));
                }
                Err(Lost::Link(cause) | Lost::Refused(cause)) => cause,
                Err(Lost::Message(cause)) => {
                    (wait, was_ready) = (*BACK_OFF.start(), false);
                    cause
                }
            };
            // A connection that is dropped at once, as when two servers share an id, is no success.
            if start.elapsed() > *BACK_OFF.end() {
                wait = *BACK_OFF.start();
            }
            let cause = match was_ready && start.elapsed() < *BACK_OFF.end() / 2 {
                true => {
                    format!("{cause} (if another server has the same --mqtt-prefix, change one)")
                }
                false => cause.to_string(),
            };
            tell(Some(format!("not connected to {location} for {job}: {cause}")));
            warn!("no connection to {location} for {job}: {cause}; trying again in {wait:?}");
            if tokio::time::timeout(wait, stopped(&mut stop)).await.is_ok() {
                return Ok(());
            }
            wait = (2 * wait).min(*BACK_OFF.end());
        }
    }
}
