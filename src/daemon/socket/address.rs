//! `unix:PATH` and `tcp:HOST:PORT`.

use std::path::PathBuf;
use std::str::FromStr;

#[derive(Clone, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Address {
    #[display("unix:{}", _0.display())]
    Unix(PathBuf),
    #[display("tcp:{_0}")]
    Tcp(String),
}

impl Address {
    /// How a client of HTTP writes it.
    pub fn url(&self) -> String {
        self.to_string().replace("tcp:", "http://")
    }
}

impl FromStr for Address {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let has_port = |rest: &str| {
            rest.rsplit_once(':')
                .is_some_and(|(host, port)| !host.is_empty() && port.parse::<u16>().is_ok())
        };
        match text.split_once(':') {
            Some(("unix", path)) if !path.is_empty() => Ok(Self::Unix(path.into())),
            Some(("tcp", rest)) if has_port(rest) => Ok(Self::Tcp(rest.into())),
            _ => Err("an address is unix:PATH or tcp:HOST:PORT, such as tcp:127.0.0.1:7077"),
        }
    }
}
