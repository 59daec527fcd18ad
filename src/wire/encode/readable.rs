//! Replies for people: bars for beliefs, and ranges for intervals.
//!
//! It works from the JSON, so that a client can show a server's replies in the same way.

use std::fmt::Write;

use serde_json::Value;

use crate::network::Nanos;
use crate::text::instant;

const BAR_CELLS: f64 = 20.0;

/// Lines of JSON replies as text.
pub fn readable(replies: &[u8]) -> Vec<u8> {
    let mut out = String::new();
    for reply in serde_json::Deserializer::from_slice(replies).into_iter::<Value>().flatten() {
        match reply["batch"].as_array() {
            Some(batch) => batch.iter().try_for_each(|reply| write_reply(reply, &mut out)),
            None => write_reply(&reply, &mut out),
        }
        .expect("a string takes any text");
    }
    out.into()
}

/// A name or a value, with nothing in it that a terminal would obey.
fn plain(value: &Value) -> String {
    let text = value.as_str().map_or_else(|| value.to_string(), |text| text.into());
    text.replace(char::is_control, "\u{fffd}")
}

fn members(value: &Value) -> impl Iterator<Item = (String, &Value)> {
    let members = value.as_object().into_iter().flatten();
    members.map(|(name, value)| (plain(&name.as_str().into()), value))
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn percent(value: &Value) -> String {
    format!("{:5.1}%", 100.0 * value.as_f64().unwrap_or_default())
}

fn short(value: &Value) -> String {
    value.as_f64().map_or("unknown".into(), |number| (number as f32).to_string())
}

fn write_bars(name: &str, belief: &Value, out: &mut String) -> std::fmt::Result {
    let width = members(belief).map(|(state, _)| state.chars().count()).max().unwrap_or(0);
    for (at, (state, p)) in members(belief).enumerate() {
        let bar = "█".repeat((p.as_f64().unwrap_or_default() * BAR_CELLS).round() as usize);
        let name = if at == 0 { name } else { "" };
        writeln!(out, "  {name:12} {state:width$} {bar:░<20} {}", percent(p))?;
    }
    Ok(())
}

fn write_reply(reply: &Value, out: &mut String) -> std::fmt::Result {
    if let Value::Object(error) = &reply["error"] {
        let line = error.get("line").map_or(String::new(), |line| format!("line {line}: "));
        return writeln!(out, "error: {line}{}", plain(&error["message"]));
    }
    let heading = ["seq", "key", "time"]
        .into_iter()
        .filter_map(|name| Some(format!("{name} {}", plain(reply.get(name)?))));
    writeln!(out, "{}", Vec::from_iter(heading).join("  "))?;
    for (field, value) in members(reply) {
        match field.as_str() {
            "seq" | "key" | "time" | "likeliest" => {}
            "beliefs" => {
                members(value).try_for_each(|(node, belief)| write_bars(&node, belief, out))?
            }
            "predictions" => members(value).try_for_each(|(node, at)| {
                let [low, middle, high] = ["0.05", "0.5", "0.95"].map(|mass| short(&at[mass]));
                writeln!(out, "  next {node}: {middle} (90% from {low} to {high})")
            })?,
            "belief" | "pi" | "lambda" => write_bars(&field, value, out)?,
            "estimates" => items(value).try_for_each(|row| write_estimate(row, out))?,
            "alerts" | "active" => items(value).try_for_each(|alert| {
                let state = if field == "active" { field.clone() } else { plain(&alert["state"]) };
                let (name, level) = (plain(&alert["name"]), percent(&alert["level"]));
                let level = match alert["on"].as_str() {
                    None => format!(" at {}", level.trim()),
                    Some("surprise") => format!(
                        " at a surprise of {:.1}",
                        alert["level"].as_f64().unwrap_or_default()
                    ),
                    Some("changed") if alert["from"].is_number() => format!(
                        ", from {} to {}",
                        percent(&alert["from"]).trim(),
                        percent(&alert["to"]).trim()
                    ),
                    Some(_) => String::new(),
                };
                let blamed = String::from_iter(
                    items(&alert["readings"]).map(|node| format!(", {}", plain(node))),
                );
                let cause = if alert["expired"] == true {
                    ", for want of evidence".into()
                } else {
                    blamed.replacen(",", ", by", 1)
                };
                let key =
                    alert.get("key").map_or(String::new(), |key| format!(" for {}", plain(key)));
                let late_time = alert["time"].as_f64().map_or(String::new(), |seconds| {
                    format!(" (late, at {:.0})", instant((seconds * 1e9).round() as Nanos))
                });
                writeln!(out, "  ALERT {name} {state}{key}{level}{cause}{late_time}")
            })?,
            _ if value[0].is_object() => items(value).try_for_each(|item| {
                let fields = Vec::from_iter(
                    members(item).map(|(name, value)| format!("{name} {}", plain(value))),
                );
                writeln!(out, "  {field}: {}", fields.join(", "))
            })?,
            _ => writeln!(out, "  {field}: {}", plain(value))?,
        }
    }
    Ok(())
}

fn write_estimate(row: &Value, out: &mut String) -> std::fmt::Result {
    let given = String::from_iter(
        members(&row["given"]).map(|(parent, state)| format!(" | {parent} = {}", plain(state))),
    );
    if row["count"].is_number() {
        let deviation = row["mean"]["variance"].as_f64().map(f64::sqrt).into();
        let (node, mean, deviation) =
            (plain(&row["node"]), short(&row["mean"]["mean"]), short(&deviation));
        return writeln!(
            out,
            "  {node}{given}: mean {mean}, sd {deviation}, from {} values",
            short(&row["count"])
        );
    }
    let mut intervals = members(&row["interval"]);
    let rates = Vec::from_iter(members(&row["mean"]).map(|(state, mean)| {
        let range = intervals.next().map(|(_, ends)| {
            format!(" ({} to {})", percent(&ends[0]).trim(), percent(&ends[1]).trim())
        });
        format!("{state} {}{}", percent(mean).trim(), range.unwrap_or_default())
    }));
    writeln!(out, "  rate of {}{given}: {}", plain(&row["node"]), rates.join(", "))
}
