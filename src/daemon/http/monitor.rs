//! HTTP for a cluster's worker: health checks and metrics, and nothing else.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use tokio::sync::{Semaphore, watch};
use tokio_stream::StreamExt;
use tracing::{info, warn};

use super::guard::Guard;
use super::refusal::{Answer, Refusal};
use super::shared::Settings;
use super::site::Site;
use crate::daemon::Health;
use crate::daemon::socket::{Listener, Token};

/// A worker that has not done its rounds for this long has hung.
const HUNG: Duration = Duration::from_secs(30);
const CONNECTIONS: usize = 256;

type Context = State<watch::Receiver<Health>>;

/// Answers for as long as it is left running.
pub async fn monitor(
    listeners: Vec<Listener>,
    settings: Settings,
    token: Option<Token>,
    health: watch::Receiver<Health>,
) {
    let private = Router::new();
    #[cfg(feature = "metrics")]
    let private = private.route(
        "/metrics",
        get(async |State(health): Context| super::metrics::of_worker(&health.borrow())),
    );
    let public = Router::new().route("/healthz", get(liveness)).route("/readyz", get(readiness));
    let (private, public) =
        (private.with_state(health.clone()), public.fallback(no_such_path).with_state(health));
    let site = Site::guarded(
        private,
        public,
        Guard { hosts: settings.hosts, token },
        watch::channel(false).1,
    );

    listeners.iter().for_each(|listener| info!("listening on {}", listener.address().url()));
    let (mut arrivals, places) =
        (futures_util::stream::select_all(listeners), Arc::new(Semaphore::new(CONNECTIONS)));
    while let Ok(place) = places.clone().acquire_owned().await
        && let Some(arrival) = arrivals.next().await
    {
        match arrival {
            Ok(connection) => _ = tokio::spawn(site.clone().serve_client(connection, place)),
            Err(error) => {
                warn!("cannot accept a client: {error}");
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }
}

async fn liveness(State(health): Context) -> Answer<&'static str> {
    match health.borrow().last_round.is_some_and(|round| round.elapsed() > HUNG) {
        true => Err(Refusal::unavailable("the worker has stopped doing its rounds")),
        false => Ok("ok\n"),
    }
}

async fn readiness(State(health): Context) -> Answer<&'static str> {
    let obstacle = health.borrow().obstacles.values().next().cloned();
    match obstacle {
        Some(obstacle) => Err(Refusal::unavailable(obstacle)),
        None => liveness(State(health)).await,
    }
}

async fn no_such_path() -> Refusal {
    let message = "a cluster's worker has only /healthz, /readyz and /metrics; send events and questions through NATS";
    Refusal(StatusCode::NOT_FOUND, "bad_request", message.into())
}
