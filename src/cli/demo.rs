//! `beliefd demo`

use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use tokio::io::AsyncWriteExt;

use crate::daemon::socket::{Address, Listener};
use crate::daemon::{Conversation, EngineHandle, Server, http};
use crate::engine::Engine;
use crate::fit::{Simulation, Simulator};
use crate::network::{Network, NodeId};
use crate::text::rate;
use crate::wire::{DEFAULT_LINE_LIMIT, Service};

/// Serve the live page for a fleet of simulated pumps, keeping nothing
#[derive(Debug, Args)]
pub(super) struct Demo {
    /// Where to serve it
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:8080")]
    #[arg(value_parser = super::http::address)]
    http: Address,
    /// How many pumps
    #[arg(long, value_name = "N", default_value_t = 200)]
    keys: u64,
    /// Events a second, across all pumps
    #[arg(long, value_name = "N", default_value_t = 100.0, value_parser = rate)]
    rate: f64,
}

impl Demo {
    pub async fn execute(self) -> anyhow::Result<ExitCode> {
        let controls = super::serve::signals()?;
        let network = crate::formats::parse(include_str!("../../config/plant.toml"))?;
        let listener = Listener::bind(&self.http, false)?;
        let mut engine = Engine::new(network.clone());
        engine.go_live();
        let (engine, threads) =
            EngineHandle::spawn(Service::new(engine), None, DEFAULT_LINE_LIMIT)?;
        let conversation = Conversation::new(engine);
        let settings = http::Settings { title: "demo".into(), ..http::Settings::default() };
        let server =
            Server { http: (vec![listener], settings), ..Server::new(conversation.clone()) };
        let (events, input) = tokio::io::duplex(1 << 16);
        tokio::spawn(self.simulate(network, events));
        tokio::spawn(async move { conversation.absorb(input).await });
        threads.run_until(server.run(controls, || anyhow::bail!("the demo has no file"))).await?;
        Ok(ExitCode::SUCCESS)
    }

    async fn simulate(
        self,
        network: Network,
        mut out: impl AsyncWriteExt + Unpin,
    ) -> std::io::Result<()> {
        let simulation = Simulation {
            keys: self.keys,
            rate: self.rate,
            missing: 0.2,
            labelled: 0.2,
            dwell: Duration::try_from_secs_f64(40.0 * self.keys.max(1) as f64 / self.rate).ok(),
            live: true,
            ..Simulation::default()
        };
        let start = tokio::time::Instant::now();
        let is_hidden = |&id: &NodeId| !network[id].label && !network.children(id).is_empty();
        for (mut event, seconds) in
            Simulator::new(&network, simulation).expect("the demo can be drawn from")
        {
            let fields = event.as_object_mut().expect("an event is an object");
            fields.retain(|name, _| !network.id(name).as_ref().is_some_and(is_hidden));
            tokio::time::sleep_until(start + Duration::from_secs_f64(seconds)).await;
            out.write_all(format!("{event}\n").as_bytes()).await?;
        }
        Ok(())
    }
}
