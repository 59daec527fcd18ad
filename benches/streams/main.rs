//! The cost of an event through `beliefd run` and through the library, beside that of its JSON.
//!
//!     cargo bench --bench streams [-- FILTER...]

mod backlog;
mod floor;
mod history;
#[path = "../support/mod.rs"]
mod support;
mod workloads;

use std::path::Path;
use std::process::{Command, Stdio};

use beliefd::engine::Engine;
use beliefd::wire::{Precision, Service};
use floor::Floor;
use support::{BINARY, best_of_three, run, wanted, write};
use workloads::Workload;

fn measure(name: &str, (model, lines): Workload, folder: &Path) {
    let model_file = write(folder, "model.json", model.to_string());
    let (one, all) = (write(folder, "one", &lines[0]), write(folder, "all", lines.join("\n")));
    let options = if name.ends_with("-alerts") { &["--emit", "alerts"][..] } else { &[] };
    let start_up = best_of_three(|| run(&model_file, &one, options));
    let piped = best_of_three(|| run(&model_file, &all, options)) - start_up;

    let new = || Service::new(Engine::new(beliefd::formats::parse(&model.to_string()).unwrap()));
    let mut service = new();
    let (blocks, mut out) =
        (Vec::from_iter(lines.chunks(500).map(|block| block.join("\n"))), Vec::new());
    let embedded = best_of_three(|| {
        // Lines with times would all be late in a second pass.
        if lines[0].contains("\"time\"") {
            service = new();
        }
        for block in &blocks {
            out.clear();
            service.answer(block.as_bytes(), Precision::Single, &mut out);
        }
    });

    // The replies to the last block are typical of all.
    let floor = Floor::new(if options.is_empty() { str::from_utf8(&out).unwrap() } else { "{}" });
    let floor = best_of_three(|| floor.answer(&all));
    let [piped, embedded, floor] =
        [piped, embedded, floor].map(|seconds| seconds * 1e9 / lines.len() as f64);
    println!("{name:20}{:12.0}{piped:12.0}{floor:12.0}{embedded:12.0}", start_up * 1e3);
}

/// The commands that read a file of labelled cases, as JSON lines and as CSV.
fn files(folder: &Path) {
    let (model, lines) = workloads::labelled();
    let row = |line: &String| Vec::from_iter(line.split('"').skip(3).step_by(4)).join(",") + "\n";
    let table = "n0,n1,n2,n3,n4,n5,n6\n".to_owned() + &String::from_iter(lines.iter().map(row));
    let model = write(folder, "model.json", model.to_string()).display().to_string();
    for file in [write(folder, "cases.jsonl", lines.join("\n")), write(folder, "cases.csv", table)]
    {
        for arguments in [
            &["run", &model][..],
            &["score", &model],
            &["init", "--label", "n0", "--keep", "n1,n2,n3,n4,n5,n6"],
        ] {
            let mut command = Command::new(BINARY);
            command.args(arguments).arg(&file).args(["--log-level", "error"]).stdout(Stdio::null());
            let seconds = best_of_three(|| assert!(command.status().unwrap().success()));
            let name = format!("{} {}", arguments[0], file.file_name().unwrap().display());
            println!("{name:32}{:12.0}", seconds * 1e9 / lines.len() as f64);
        }
    }
}

fn main() {
    let folder = tempfile::tempdir().unwrap();
    println!(
        "{:20}{:>12}{:>12}{:>12}{:>12}",
        "", "start-up ms", "run ns", "floor ns", "library ns"
    );
    workloads::each(|name, make| {
        if wanted(name) {
            measure(name, make(), folder.path());
        }
    });
    if wanted("history") {
        history::measure(folder.path());
    }
    if wanted("backlog") {
        backlog::measure_backlogs(folder.path());
    }
    if wanted("files") {
        files(folder.path());
    }
}
