//! The `beliefd` command.

fn main() -> std::process::ExitCode {
    beliefd::main()
}
