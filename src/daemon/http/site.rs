//! The routes, and answering a connection.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::middleware::{from_fn_with_state, map_response_with_state};
use axum::routing::{get, post};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tracing::debug;

use super::guard::Guard;
use super::refusal::{JSON, Refusal};
use super::shared::{Context, Settings, Shared};
use super::{events, fleet, guard, reads, stream};
use crate::daemon::budget::ALLOWANCE;
use crate::daemon::socket::{Connection, Token, close};
use crate::daemon::{Conversation, Health, Stop, stopped};
use crate::text::quoted;

/// How long a client has to send the head of a request, and so how long it may stay idle.
const HEAD_TIME: Duration = Duration::from_secs(60);

/// Answers HTTP connections.
#[derive(Clone, Debug)]
pub struct Site {
    router: Router,
    stop: Stop,
}

impl Site {
    pub fn new(
        settings: Settings,
        conversation: Conversation,
        token: Option<Token>,
        stop: Stop,
        health: watch::Receiver<Health>,
    ) -> Self {
        let guard = Guard { hosts: settings.hosts.clone(), token };
        let shared = Arc::new(Shared { settings, conversation, stop: stop.clone(), health });
        let private = Router::new()
            .route("/events", post(events::post))
            .route("/stream", get(stream::stream))
            .route("/beliefs", get(reads::beliefs))
            .route("/estimates", get(reads::estimates))
            .route("/history", get(reads::history))
            .route("/model", get(reads::model))
            .route("/keys", get(fleet::keys))
            .route("/alerts", get(fleet::alerts));
        #[cfg(feature = "metrics")]
        let private = private.route("/metrics", get(super::metrics::metrics));
        let public = Router::new()
            .route("/healthz", get(liveness))
            .route("/readyz", get(readiness))
            .route("/openapi.json", get((JSON, include_str!("openapi.json"))));
        #[cfg(feature = "page")]
        let public = public.merge(super::page::routes());
        let private = private.route_layer(map_response_with_state(shared.clone(), reads::lease));
        let public = public.fallback(no_such_path);
        Self::guarded(private.with_state(shared.clone()), public.with_state(shared), guard, stop)
    }

    /// Only the `private` routes need the token.
    pub(super) fn guarded(private: Router, public: Router, guard: Guard, stop: Stop) -> Self {
        let guard = Arc::new(guard);
        let private = if private.has_routes() {
            private.route_layer(from_fn_with_state(guard.clone(), guard::token))
        } else {
            private
        };
        let router = private.merge(public).method_not_allowed_fallback(wrong_method);
        Self { router: router.layer(from_fn_with_state(guard, guard::origin)), stop }
    }

    /// Answers one client until it goes, or until a stop has let its last request finish.
    pub async fn serve_client(mut self, connection: Connection, _place: OwnedSemaphorePermit) {
        let mut builder = hyper::server::conn::http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(HEAD_TIME).writev(true);
        builder.max_buf_size(2 * ALLOWANCE);
        let Connection { mut input, mut output, .. } = connection;
        let ended = {
            let io = TokioIo::new(tokio::io::join(&mut input, &mut output));
            let mut serving =
                std::pin::pin!(builder.serve_connection(io, TowerToHyperService::new(self.router)));
            tokio::select! {
                ended = &mut serving => ended,
                () = stopped(&mut self.stop) => {
                    serving.as_mut().graceful_shutdown();
                    serving.await
                }
            }
        };
        // A client that is still sending a body that was refused can then read why.
        close(input, output).await;
        if let Err(error) = ended {
            debug!("a client went away: {error}");
        }
    }
}

/// The answer has been through the engine and the store.
async fn liveness(State(shared): Context) -> Result<&'static str, Refusal> {
    shared.conversation.engine.flush().await?;
    Ok("ok\n")
}

async fn readiness(State(shared): Context) -> Result<&'static str, Refusal> {
    if let Some(obstacle) = shared.health.borrow().obstacles.values().next() {
        return Err(Refusal::unavailable(obstacle));
    }
    liveness(State(shared)).await
}

async fn no_such_path(uri: Uri) -> Refusal {
    let message = format!("there is no {}; /openapi.json lists the paths", quoted(uri.path()));
    Refusal(StatusCode::NOT_FOUND, "bad_request", message)
}

async fn wrong_method() -> Refusal {
    let message = "/events takes POST, and every other path takes GET";
    Refusal(StatusCode::METHOD_NOT_ALLOWED, "bad_request", message.into())
}
