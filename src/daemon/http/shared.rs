//! What every handler is given.

use std::sync::Arc;

use axum::extract::State;
use tokio::sync::watch;

use crate::daemon::{Conversation, Health, Stop};

/// What HTTP serves, and to whom.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The names that clients may know the server by, besides `localhost` and its addresses.
    pub hosts: Vec<String>,
    /// The most series of beliefs in `/metrics`.
    #[cfg(feature = "metrics")]
    pub belief_gauges: usize,
    #[cfg(feature = "metrics")]
    pub rate_gauges: usize,
    /// What the page calls the model.
    pub title: String,
}

/// What every handler shares.
#[derive(Debug)]
pub(super) struct Shared {
    pub settings: Settings,
    pub conversation: Conversation,

    pub stop: Stop,
    pub health: watch::Receiver<Health>,
}

pub(super) type Context = State<Arc<Shared>>;
