//! The life of a server: accepting, reloading, expiring, and an orderly end.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio_stream::{Stream, StreamExt, StreamMap};
use tracing::{error, info, warn};

use super::socket::{Listener, Token, refuse, serve_client};
use super::{Conversation, EngineHandle, Health, Stopped, Webhook, systemd};
use crate::store::{Model, advise};
use crate::wire::{Renderer, sweep_period};

/// How long clients get to take their last replies.
const DRAIN: Duration = Duration::from_secs(3);

/// How many clients past the limit are told so at once. Any more are simply closed.
const REFUSALS: usize = 64;

/// What a server is told from outside, usually by a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Control {
    Reload,
    /// Stop intake, answer what has been read, and end.
    Stop,
}

/// What a listener's clients speak.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Protocol {
    Lines,
    #[cfg(feature = "http")]
    Http,
}

impl Protocol {
    fn busy(self, message: &str) -> Vec<u8> {
        match self {
            Self::Lines => Renderer::refusal("too_many", message),
            #[cfg(feature = "http")]
            Self::Http => super::http::busy(message),
        }
    }
}

#[derive(Debug)]
pub struct Server {
    pub conversation: Conversation,
    pub listeners: Vec<Listener>,
    #[cfg(feature = "http")]
    pub http: (Vec<Listener>, super::http::Settings),
    #[cfg(feature = "mqtt")]
    pub mqtt: Option<super::mqtt::Bridge>,
    pub webhook: Option<Webhook>,
    /// What TCP clients must send first.
    pub token: Option<Token>,
    pub max_connections: usize,
    /// How long a key may go without an event before it is forgotten.
    pub forget_idle: Option<Duration>,
}

impl Server {
    /// The most clients at once, unless the user says otherwise.
    pub const MAX_CONNECTIONS: usize = 4096;

    /// A server that has no way in yet.
    pub fn new(conversation: Conversation) -> Self {
        Self {
            conversation,
            listeners: Vec::new(),
            #[cfg(feature = "http")]
            http: Default::default(),
            #[cfg(feature = "mqtt")]
            mqtt: None,
            webhook: None,
            token: None,
            max_connections: Self::MAX_CONNECTIONS,
            forget_idle: None,
        }
    }

    /// Serves until told to stop. `load` reads the model again, and may block.
    pub async fn run(
        self,
        mut controls: impl Stream<Item = Control> + Unpin,
        load: impl Fn() -> Result<Model> + Clone + Send + 'static,
    ) -> Result<()> {
        let Self { conversation, listeners, token, max_connections, forget_idle, .. } = self;
        let (engine, (stop, stopping)) = (&conversation.engine, watch::channel(false));
        let (reload, reloads) = watch::channel(());
        let mut background = JoinSet::new();
        background.spawn(reload_on_request(engine.clone(), reloads, load));

        if let Some(idle) = forget_idle {
            background.spawn(expire_keys(engine.clone(), idle));
        }
        if let Some(timeout) = sd_notify::watchdog_enabled() {
            background.spawn(feed_watchdog(engine.clone(), timeout));
        }
        let (mut arrivals, mut clients) = (StreamMap::new(), JoinSet::new());
        for listener in listeners {
            info!("listening on {}", listener.address());
            arrivals.insert((arrivals.len(), Protocol::Lines), listener);
        }
        #[allow(unused_variables)]
        let health = watch::Sender::new(Health::default());
        #[cfg(feature = "http")]
        let site = {
            let (listeners, settings) = self.http;
            if cfg!(feature = "metrics") && !listeners.is_empty() {
                engine.visit(|s| s.engine_mut().track_losses()).await?;
            }
            for listener in listeners {
                info!("listening on {}", listener.address().url());
                arrivals.insert((arrivals.len(), Protocol::Http), listener);
            }
            let (conversation, token) = (conversation.clone(), token.clone());
            super::http::Site::new(
                settings,
                conversation,
                token,
                stopping.clone(),
                health.subscribe(),
            )
        };
        let mut bridges = JoinSet::<Result<()>>::new();
        if let Some(webhook) = self.webhook {
            let posting = webhook.run(engine.clone(), stopping.clone());
            bridges.spawn(async { Ok(posting.await?) });
        }
        #[cfg(feature = "mqtt")]
        if let Some(bridge) = self.mqtt {
            bridges.spawn(bridge.run(conversation.clone(), stopping.clone(), health.clone()));
        }
        // The bridge is listening by now, so it hears what time has done while the server was down.
        background.spawn(engine.clone().keep_time());
        systemd::ready();

        let [places, refusals] = [max_connections, REFUSALS].map(|n| Arc::new(Semaphore::new(n)));
        let outcome = loop {
            tokio::select! {
                control = controls.next() => match control {
                    Some(Control::Reload) => reload.send_replace(()),
                    Some(Control::Stop) | None => break Ok(()),
                },
                Some(ended) = bridges.join_next() => break ended?,
                Some(_) = clients.join_next() => {}
                Some(((_, protocol), arrival)) = arrivals.next() => match (arrival, places.clone().try_acquire_owned()) {
                    (Ok(connection), Ok(place)) => _ = match protocol {
                        Protocol::Lines => {
                            let (conversation, token) = (conversation.clone(), token.clone());
                            clients.spawn(serve_client(connection, conversation, token, stopping.clone(), place))
                        }
                        #[cfg(feature = "http")]
                        Protocol::Http => clients.spawn(site.clone().serve_client(connection, place)),
                    },
                    (Ok(connection), Err(_)) => {
                        let message = format!("the server has {max_connections} connections, which is its limit");
                        warn!("refused a client: {message}; see --max-connections");
                        if let Ok(place) = refusals.clone().try_acquire_owned() {
                            clients.spawn(refuse(connection, protocol.busy(&message), place));
                        }
                    }
                    (Err(error), _) => {
                        // Such as running out of files, which trying again at once would not cure.
                        warn!("cannot accept a client: {error}");
                        tokio::time::sleep(Duration::from_millis(50)).await;
                    }
                },
            }
        };

        systemd::stopping();
        drop((arrivals, background));
        stop.send_replace(true);
        let drained = async {
            while clients.join_next().await.is_some() {}
            while bridges.join_next().await.is_some() {}
        };
        if tokio::time::timeout(DRAIN, drained).await.is_err() {
            let open = clients.len() + bridges.len();
            warn!(
                "closing {open} connections, to clients, a broker or a webhook, that are still not done"
            );
        }
        info!("stopped");
        outcome
    }
}

async fn reload_on_request(
    engine: EngineHandle,
    mut requests: watch::Receiver<()>,
    load: impl Fn() -> Result<Model> + Clone + Send + 'static,
) -> Result<(), Stopped> {
    while requests.changed().await.is_ok() {
        systemd::reloading();
        let outcome = match tokio::task::spawn_blocking(load.clone()).await.map_err(|_| Stopped)? {
            Ok(model) => engine.reload(model).await?.map_err(advise),
            Err(error) => Err(error),
        };
        match outcome {
            Ok(()) => {
                info!("reloaded the model; other settings and the token change only at a restart")
            }
            Err(error) => error!("the model was not reloaded, and the old one goes on: {error:#}"),
        }
        systemd::ready();
    }
    Ok(())
}

async fn expire_keys(engine: EngineHandle, idle: Duration) -> Result<(), Stopped> {
    loop {
        tokio::time::sleep(sweep_period(idle)).await;
        engine.forget_idle(idle).await?;
    }
}

/// Each beat has been through the engine and the store, so a hang in either stops them. Only for as
/// long as a job on every key may take, such as a reload, do they go on without that.
async fn feed_watchdog(engine: EngineHandle, timeout: Duration) -> Result<(), Stopped> {
    const TIME_FOR_A_KEY: Duration = Duration::from_micros(50);
    let (mut beats, mut keys) = (tokio::time::interval(timeout / 3), 0);
    beats.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        let deadline = Instant::now() + TIME_FOR_A_KEY * keys as u32;
        let mut visit = std::pin::pin!(engine.visit(|service| service.engine_mut().stats().keys));
        keys = loop {
            tokio::select! {
                keys = &mut visit => break keys?,
                _ = beats.tick(), if Instant::now() < deadline => systemd::alive(),
            }
        };
        systemd::alive();
        beats.tick().await;
    }
}
