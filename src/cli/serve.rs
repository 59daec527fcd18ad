//! `beliefd serve`

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{Args, Parser};
use listenfd::ListenFd;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio_stream::wrappers::SignalStream;
use tokio_stream::{Stream, StreamExt};

use super::options::{EngineOptions, ModelOptions};
use super::{Cli, Command, settings};
use crate::daemon::socket::{Address, Listener, Token};
use crate::daemon::{Control, Conversation, EngineHandle, Server, Webhook};
use crate::network::duration;
use crate::store::{self, Model};

/// Answer clients on sockets, HTTP or MQTT, and keep the state across restarts
#[derive(derive_more::Debug, Args)]
#[command(override_usage = "beliefd serve <MODEL> [OPTIONS]")]
#[command(after_help = "SIGHUP reloads the model. SIGTERM and SIGINT drain, sync and exit with 0.")]
pub(super) struct Serve {
    #[command(flatten)]
    model: ModelOptions,
    /// Where to listen: unix:PATH or tcp:HOST:PORT. May be given several times
    #[arg(long, value_name = "ADDR", num_args = 1..)]
    listen: Vec<Address>,
    /// A file with the token that TCP and HTTP clients must present. Needed beyond loopback
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Post each change of an alert to this URL, as JSON that Slack and Mattermost show
    #[arg(long, value_name = "URL")]
    #[debug(skip)]
    webhook: Option<String>,

    /// A file with that URL, which keeps it off the command line
    #[arg(long, value_name = "FILE", conflicts_with = "webhook")]
    webhook_file: Option<PathBuf>,

    /// A TOML file of these options, for those that are not on the command line
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
    #[command(flatten)]
    engine: EngineOptions,
    /// Keep nothing. Otherwise state is kept, by default in the platform's state directory
    #[arg(long, conflicts_with = "state", help_heading = "State")]
    ephemeral: bool,
    /// Forget a key, with its counts, once it has had no event for this long, such as 30d
    #[arg(long, value_name = "DURATION", value_parser = duration, help_heading = "Limits")]
    forget_idle: Option<Duration>,
    /// Refuse new clients once there are this many
    #[arg(long, value_name = "N", default_value_t = Server::MAX_CONNECTIONS as u32, help_heading = "Limits")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..=1 << 24))]
    max_connections: u32,
    #[cfg(feature = "http")]
    #[command(flatten)]
    http: super::http::HttpOptions,
    #[cfg(feature = "mqtt")]
    #[command(flatten)]
    mqtt: super::mqtt::MqttOptions,
    #[cfg(feature = "nats")]
    #[command(flatten)]
    cluster: super::nats::WorkerOptions,
}

impl Serve {
    pub async fn execute(self, passed: ListenFd) -> Result<ExitCode> {
        let controls = signals()?;
        let model = self.model.load(&self.engine.reset)?;
        let token = self.token_file.as_deref().map(Token::read).transpose()?;
        let read = |path| {
            std::fs::read_to_string(path).context("cannot read the file that --webhook-file names")
        };
        let url = self.webhook_file.as_ref().map(read).transpose()?.or(self.webhook.clone());
        let webhook = url.as_deref().map(Webhook::new).transpose()?;
        if webhook.is_some() && model.network.alerts().is_empty() {
            tracing::warn!("the model has no alerts, so the webhook has nothing to be told");
        }
        #[cfg(feature = "nats")]
        if let Some(servers) = &self.cluster.nats {
            let health = tokio::sync::watch::Sender::new(crate::daemon::Health::default());
            health.send_modify(|health| {
                health.set_obstacle("NATS", Some("the worker has not joined yet".into()))
            });
            #[cfg(feature = "http")]
            {
                let (listeners, settings) = self.http.bind("", token.is_some())?;
                tokio::spawn(crate::daemon::http::monitor(
                    listeners,
                    settings,
                    token,
                    health.subscribe(),
                ));
            }
            let mut controls = controls;
            let worker = tokio::select! {
                worker = self.join(servers, model, health, webhook) => worker?,
                _ = controls.any(|control| matches!(control, Control::Stop)) => return Ok(ExitCode::SUCCESS),
            };

            return worker.run(controls).await.map(|()| ExitCode::SUCCESS);
        }
        let mut listeners = Listener::inherited(passed, token.is_some())?;
        for address in &self.listen {
            listeners.push(Listener::bind(address, token.is_some())?);
        }
        #[cfg(any(feature = "http", feature = "mqtt"))]
        let name = self.model.model.file_stem().unwrap_or_default().to_string_lossy();
        #[cfg(feature = "http")]
        let http = self.http.bind(&name, token.is_some())?;
        #[cfg(feature = "mqtt")]
        let mqtt = self.mqtt.bridge(&name, &model.network, self.engine.min_change)?;
        let ways_in = [
            !listeners.is_empty(),
            #[cfg(feature = "http")]
            !http.0.is_empty(),
            #[cfg(feature = "mqtt")]
            mqtt.is_some(),
        ];
        let or = if cfg!(feature = "http") { " or --http 127.0.0.1:8080" } else { "" };
        let has_way_in = ways_in.contains(&true);
        ensure!(has_way_in, "say where to listen, such as --listen unix:beliefd.sock{or}");
        let is_default = self.engine.state.is_none() && !self.ephemeral;
        let default =
            is_default.then(|| store::default_directory(&self.model.model)).transpose()?;
        if let Some(default) = &default {
            store::check_not_moved(default, &self.model.model, &model.spec)?;
        }
        let directory = default.as_ref().or(self.engine.state.as_ref()).cloned();
        let (mut service, state) = self.engine.restore(model, directory.as_deref(), true)?;
        if webhook.is_some() {
            service.dispatcher.notify(crate::service::Notifications::LIMIT);
        }
        if let Some(default) = &default {
            store::link_to_model(default, &self.model.model)?;
        }
        let (line_limit, renderer) = (self.engine.max_line_bytes as usize, self.engine.renderer());
        let (engine, threads) = EngineHandle::spawn(service, state, line_limit)?;
        let conversation = Conversation { line_limit, renderer, ..Conversation::new(engine) };
        let max_connections = allow_files(self.max_connections.into()) as usize;
        let server = Server {
            conversation,
            listeners,
            #[cfg(feature = "http")]
            http,
            #[cfg(feature = "mqtt")]
            mqtt,
            webhook,
            token,
            max_connections,
            forget_idle: self.forget_idle,
        };
        threads.run_until(server.run(controls, reload)).await?;
        Ok(ExitCode::SUCCESS)
    }

    #[cfg(feature = "nats")]
    async fn join(
        &self,
        servers: &str,
        model: Model,
        health: tokio::sync::watch::Sender<crate::daemon::Health>,
        webhook: Option<Webhook>,
    ) -> Result<crate::cluster::Worker> {
        let rules = crate::cluster::Rules {
            precision: self.engine.precision,
            emit: self.engine.emit,
            max_line_bytes: self.engine.max_line_bytes as usize,
            max_keys: self.engine.max_keys as usize,
            max_history_mb: self.engine.max_history_mb as usize,
            forget_idle: self.forget_idle,
            webhook: webhook.is_some(),
        };
        let config = crate::cluster::ClusterConfig::new(&model.spec, &model.network, rules)?;
        let (partitions, replicas) = (
            self.cluster.nats_partitions.map(usize::from),
            self.cluster.nats_replicas.map(usize::from),
        );
        let request = crate::cluster::JoinRequest { config, model: &model, partitions, replicas };
        let link = self.cluster.access.clone().join(servers, request).await?;
        Ok(crate::cluster::Worker::new(link, model.network, health, webhook))
    }
}

/// Reads the settings again as well, since they may name the model and what to reset.
fn reload() -> Result<Model> {
    let Command::Serve(serve) = Cli::try_parse_from(settings::arguments()?)?.command else {
        bail!("the command is no longer `serve`");
    };
    serve.model.load(&serve.engine.reset)
}

pub(super) fn signals() -> std::io::Result<impl Stream<Item = Control> + Unpin> {
    let on =
        |kind, control| signal(kind).map(|signal| SignalStream::new(signal).map(move |()| control));
    let stops = on(SignalKind::terminate(), Control::Stop)?
        .merge(on(SignalKind::interrupt(), Control::Stop)?);
    Ok(stops.merge(on(SignalKind::hangup(), Control::Reload)?))
}

/// Raises the limit on open files to fit the connections, and returns how many do fit.
fn allow_files(connections: u64) -> u64 {
    const SPARE: u64 = 128;
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = (connections + SPARE).min(limit.maximum.unwrap_or(u64::MAX));
    limit.current = limit.current.map(|current| current.max(wanted));
    _ = setrlimit(Resource::Nofile, limit);
    let files = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let fit = connections.min(files.saturating_sub(SPARE).max(1));
    if fit < connections {
        tracing::warn!("the limit of {files} open files leaves room for only {fit} connections");
    }
    fit
}
