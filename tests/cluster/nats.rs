//! Real NATS servers on loopback, run from the shipped configuration.

use std::path::Path;
use std::process::Command;

use crate::programs::{Program, free_port};

pub struct Servers {
    /// `None` for one that has been killed.
    pub nodes: Vec<Option<Program>>,
    pub ports: Vec<u16>,
    commands: Vec<Command>,
    store: tempfile::TempDir,
}

impl Servers {
    /// Starts a lone server, or a cluster of `count` named `n0`, `n1`, ...
    pub fn start(count: usize) -> Self {
        Self::configured(count, "")
    }

    /// The same. A lone server has `settings` for its configuration, besides its address and store.
    pub fn configured(count: usize, settings: &str) -> Self {
        let (root, store) = (Path::new(env!("CARGO_MANIFEST_DIR")), tempfile::tempdir().unwrap());
        let fetched = Some(root.join("target/nats-server")).filter(|path| path.exists());
        let [ports, peers] = [(); 2].map(|()| Vec::from_iter((0..count).map(|_| free_port())));
        let routes = Vec::from_iter(peers.iter().map(|port| format!("nats://127.0.0.1:{port}")));
        let start = |node: usize| {
            let mut command = Command::new(fetched.as_deref().unwrap_or(Path::new("nats-server")));
            let folder = store.path().join(node.to_string());
            if count == 1 {
                command
                    .args(["-js", "-a", "127.0.0.1", "-p", &ports[0].to_string(), "-sd"])
                    .arg(folder)
                    .arg("-c")
                    .arg(store.path().join("settings"));
                std::fs::write(store.path().join("settings"), format!("{settings}\nping_max: 2"))
                    .unwrap();
            } else {
                command.arg("-c").arg(root.join("config/nats-server.conf")).envs([
                    ("NODE", format!("n{node}")),
                    ("STORE", format!("{folder:?}")),
                    ("CLIENTS", format!("127.0.0.1:{}", ports[node])),
                    ("PEERS", format!("127.0.0.1:{}", peers[node])),
                    ("ROUTES", format!("{routes:?}")),
                ]);
            }
            command
        };
        let mut servers =
            Self { nodes: Vec::new(), commands: (0..count).map(start).collect(), ports, store };
        servers.restart(false);
        servers
    }

    /// Kills any that are running, and starts them all, with empty stores if they are to `forget`.
    pub fn restart(&mut self, forget: bool) {
        self.nodes.clear();
        for (node, (command, &port)) in self.commands.iter_mut().zip(&self.ports).enumerate() {
            if forget {
                std::fs::remove_dir_all(self.store.path().join(node.to_string())).unwrap();
            }
            self.nodes.push(Some(Program::listening(command, port)));
        }
    }

    pub fn url(&self) -> String {
        Vec::from_iter(self.ports.iter().map(|port| format!("nats://127.0.0.1:{port}"))).join(",")
    }
}
