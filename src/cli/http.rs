//! The HTTP options of `beliefd serve`.

use clap::Args;

use crate::daemon::http::Settings;
use crate::daemon::socket::{Address, Listener};

#[derive(Debug, Args)]
#[command(next_help_heading = "HTTP")]
pub(super) struct HttpOptions {
    /// Serve HTTP, metrics and the live page here. May be given several times
    #[arg(long, value_name = "HOST:PORT", value_parser = address)]
    http: Vec<Address>,
    /// A name that clients reach the server by, as through a proxy. May be given several times
    #[arg(long, value_name = "NAME", requires = "http", value_parser = host)]
    http_host: Vec<String>,
    /// Put up to this many series of beliefs in /metrics
    #[cfg(feature = "metrics")]
    #[arg(long, value_name = "N", default_value_t = 0)]
    #[arg(value_parser = clap::value_parser!(u32).range(..=100_000))]
    metrics_beliefs: u32,

    /// The same for the watched nodes' learned rates, each with its interval
    #[cfg(feature = "metrics")]
    #[arg(long, value_name = "N", default_value_t = 0)]
    #[arg(value_parser = clap::value_parser!(u32).range(..=100_000))]
    metrics_rates: u32,
}

pub(super) fn address(text: &str) -> Result<Address, &'static str> {
    let text = text.trim_start_matches("tcp:");
    let parsed = format!("tcp:{text}").parse().ok().filter(|_| !text.contains('/'));
    parsed.ok_or("write HOST:PORT, such as 127.0.0.1:8080")
}

fn host(text: &str) -> Result<String, &'static str> {
    match text.is_empty() || text.contains([':', '/']) {
        true => Err("write the name alone, with no scheme or port"),
        false => Ok(text.into()),
    }
}

impl HttpOptions {
    /// Listens, for a model of this name.
    pub fn bind(&self, name: &str, has_token: bool) -> anyhow::Result<(Vec<Listener>, Settings)> {
        let listeners = self.http.iter().map(|address| Listener::bind(address, has_token));
        let bound = self.http.iter().filter_map(|address| match address {
            Address::Tcp(name) => Some(name.rsplit_once(':')?.0.to_owned()),
            Address::Unix(_) => None,
        });
        let settings = Settings {
            hosts: bound.chain(self.http_host.clone()).collect(),
            #[cfg(feature = "metrics")]
            belief_gauges: self.metrics_beliefs as usize,
            #[cfg(feature = "metrics")]
            rate_gauges: self.metrics_rates as usize,
            title: name.into(),
        };
        Ok((listeners.collect::<Result<_, _>>()?, settings))
    }
}
