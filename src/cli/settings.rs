//! The settings file of `serve`. Its keys are turned into flags, so the two cannot drift apart.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use clap::parser::ValueSource;
use clap::{Arg, CommandFactory};
use itertools::Itertools;
use toml::{Table, Value};

use super::Cli;
use crate::text::{nearest, quoted};

/// The process's arguments, with any settings that they do not override.
pub(super) fn arguments() -> Result<Vec<OsString>> {
    let mut arguments: Vec<_> = std::env::args_os().collect();
    let mut cli = Cli::command().ignore_errors(true);
    cli.build();
    let matches = cli.clone().try_get_matches_from(&arguments).unwrap_or_default();
    let Some(("serve", given)) = matches.subcommand() else { return Ok(arguments) };
    let Some(path) = given.get_one::<PathBuf>("settings") else { return Ok(arguments) };
    let serve = cli.find_subcommand("serve").expect("it was matched");
    let is_given = |option: &Arg| {
        given.value_source(option.get_id().as_str()) == Some(ValueSource::CommandLine)
    };
    let conflict = |a: &Arg, b: &Arg| serve.get_arg_conflicts_with(a).contains(&b);

    let mut add = || {
        let options =
            || serve.get_arguments().filter(|option| !["settings", "help"].contains(&name(option)));
        let text = std::fs::read_to_string(path)?;
        // The parser's own message would show the line, which may have a secret.
        let mistake = |error: toml::de::Error| {
            let line = text
                .bytes()
                .take(error.span().unwrap_or_default().start)
                .filter(|&byte| byte == b'\n')
                .count()
                + 1;
            anyhow::anyhow!("line {line}: {}", error.message())
        };
        for (key, value) in text.parse::<Table>().map_err(mistake)? {
            let Some(option) = options().find(|option| name(option) == key.replace('_', "-"))
            else {
                let names = || options().map(name);
                match nearest(&key, names()) {
                    Some(name) => {
                        bail!("{} is not a setting; did you mean {name:?}?", quoted(&key))
                    }
                    None => bail!("{} is not one of {}", quoted(&key), names().join(", ")),
                }
            };
            let overrides =
                |other: &Arg| other == option || conflict(option, other) || conflict(other, option);
            if !options().any(|other| is_given(other) && overrides(other)) {
                flags(option, value, &mut arguments)?;
            }
        }
        Ok(())
    };
    add().with_context(|| format!("cannot use the settings in {}", path.display()))?;
    Ok(arguments)
}

fn name(option: &Arg) -> &str {
    option.get_long().unwrap_or(option.get_id().as_str())
}

fn flags(option: &Arg, value: Value, arguments: &mut Vec<OsString>) -> Result<()> {
    let name = name(option);
    let needs_value = option.get_num_args().is_some_and(|values| values.min_values() > 0);
    let text = match (value, option.get_action().takes_values()) {
        (Value::Boolean(on), _) if !needs_value => {
            arguments.extend(on.then(|| format!("--{name}").into()));
            return Ok(());
        }
        (_, false) => bail!("`{name}` must be true or false"),
        (Value::Array(items), _) => {
            return items.into_iter().try_for_each(|item| flags(option, item, arguments));
        }
        (Value::String(text), _) => text,
        (other, _) => other.to_string(),
    };
    match option.is_positional() {
        // It goes straight after `serve`, where no list of addresses can swallow it.
        true => arguments.insert(
            arguments.iter().position(|word| word == "serve").map_or(0, |at| at + 1),
            text.into(),
        ),
        false => arguments.push(format!("--{name}={text}").into()),
    }
    Ok(())
}
