//! From a time as a device writes it to nanoseconds since the Unix epoch.

use itertools::Itertools;
use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;

use super::local::LocalTimes;
use super::minute::LastMinute;
use crate::engine::{Code, Rejection, Result};
use crate::network::{Fault, Input, Nanos};
use crate::text::{Name, quoted};

pub(super) const SECOND: i128 = 1_000_000_000;

/// Checks the format and the zone.
pub fn check(input: &Input) -> Result<(), Fault> {
    if let Some(format) = &input.time_format {
        let wrong = |cause: String| {
            let message = format!("{cause}; write a format such as \"%d.%m.%Y %H:%M\"");
            Fault::new(&["input", "time_format"], message)
        };
        let sample = Timestamp::UNIX_EPOCH.to_zoned_datetime(TimeZone::UTC);
        jiff::fmt::strtime::format(format.as_str(), &sample)
            .map_err(|error| wrong(error.to_string()))?;
        if ["%I", "%l", "%-I"].iter().any(|hour| format.contains(hour))
            && !format.to_lowercase().contains("%p")
        {
            let cause =
                "%I is an hour from 1 to 12, so it needs %p for AM or PM, or else %H in its place";
            return Err(Fault::new(&["input", "time_format"], cause));
        }
        if !format.contains('%') {
            return Err(wrong(format!("{} has no % directive", quoted(format))));
        }
    }
    input.time_zone.as_ref().map_or(Ok(()), |_| zone(input).map(drop))
}

/// The zone of times that name none.
pub fn zone(input: &Input) -> Result<TimeZone, Fault> {
    let Some(name) = &input.time_zone else { return Ok(TimeZone::system()) };
    jiff::fmt::temporal::DateTimeParser::new().parse_time_zone(name.as_str()).map_err(|_| {
        let message = format!(
            "{} is not a time zone that this machine knows; write one such as \
                 \"Europe/Berlin\", \"UTC\" or \"+01:00\"",
            quoted(name)
        );
        Fault::new(&["input", "time_zone"], message)
    })
}

/// The time that an operation's argument spells.
pub fn argument_time(input: &Input, text: &str) -> Result<Nanos> {
    Times::default().read(input, text, 0, || 0)?.ok_or_else(|| unreadable(input, text))
}

/// Reads one stream's times, and remembers the model's zone between them.
#[derive(Debug, Default)]
pub struct Times {
    zone: Option<(Option<Name>, TimeZone)>,
    local: LocalTimes,
    minute: LastMinute,
}

enum Written {
    Instant(i128),
    /// It needs the model's zone.
    Local(DateTime),
}

impl Times {
    pub(super) fn restart(&mut self) {
        self.local = LocalTimes::default();
    }

    /// The time that `text` spells, or `None` if it is blank. When it came, and a digest of what its
    /// row is about, help to tell which of a repeated hour it is in.
    #[inline(always)]
    pub fn read(
        &mut self,
        input: &Input,
        text: &str,
        arrival: Nanos,
        series: impl FnOnce() -> u64,
    ) -> Result<Option<Nanos>> {
        if input.time_format.is_none()
            && let Some(time) = self.minute.read(text).or_else(|| whole_seconds(text))
        {
            return Ok(Some(time));
        }
        self.read_any(input, text.trim(), arrival, series)
    }

    #[inline(never)]
    fn read_any(
        &mut self,
        input: &Input,
        text: &str,
        arrival: Nanos,
        series: impl FnOnce() -> u64,
    ) -> Result<Option<Nanos>> {
        if text.is_empty() {
            return Ok(None);
        }
        let written = parse(input, text).or_else(|| parse(input, &on_24_hours(text)?));
        let written = written.ok_or_else(|| unreadable(input, text))?;
        let has_offset = matches!(written, Written::Instant(_));
        let nanoseconds = match written {
            Written::Instant(nanoseconds) => nanoseconds,
            Written::Local(time) => {
                self.zone.take_if(|(name, _)| *name != input.time_zone);
                // The name was checked when the model was loaded.
                let find = || (input.time_zone.clone(), zone(input).unwrap_or(TimeZone::UTC));
                let (_, zone) = self.zone.get_or_insert_with(find);
                self.local
                    .resolve(zone, time, arrival.into(), series)
                    .ok_or_else(|| skipped(zone, time, text))?
            }
        };
        let time = in_range(nanoseconds, text)?;
        if has_offset && input.time_format.is_none() {
            self.minute.note(text, time);
        }
        Ok(Some(time))
    }
}

/// The commonest spelling, which needs no wide arithmetic.
#[inline(always)]
fn whole_seconds(text: &str) -> Option<Nanos> {
    text.parse::<u32>().ok().map(|seconds| Nanos::from(seconds) * crate::network::SECOND)
}

fn parse(input: &Input, text: &str) -> Option<Written> {
    let formatted = input.time_format.as_ref().and_then(|format| formatted(format, text));
    formatted
        .or_else(|| (!text.contains(':')).then(|| since_epoch(text))?.map(Written::Instant))
        .or_else(|| standard(text))
        // rtl_433 counts from the start of a recording.
        .or_else(|| billionths(text.strip_prefix('@')?.strip_suffix('s')?).map(Written::Instant))
        .or_else(|| standard(&tidied(text)))
        // Some versions of mosquitto_sub write a Z in front of the real offset.
        .or_else(|| standard(&text.replace("Z+", "+").replace("Z-", "-")))
}

fn formatted(format: &str, text: &str) -> Option<Written> {
    let time = BrokenDownTime::parse(format, text).ok()?;
    let stamp = match time.offset().is_some() || time.timestamp().is_some() {
        true => time.to_timestamp(),
        false if time.iana_time_zone().is_some() => {
            time.to_zoned_datetime().map(|time| time.timestamp())
        }
        false => return time.to_datetime().ok().map(Written::Local),
    };
    stamp.ok().map(|stamp| Written::Instant(stamp.as_nanosecond()))
}

fn standard(text: &str) -> Option<Written> {
    let pieces = Pieces::parse(text).ok()?;
    let civil = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    let stamp = match pieces.to_numeric_offset() {
        Some(offset) => offset.to_timestamp(civil),
        None => match pieces.to_time_zone().ok()? {
            Some(zone) => zone.to_timestamp(civil),
            None => return Some(Written::Local(civil)),
        },
    };
    stamp.ok().map(|stamp| Written::Instant(stamp.as_nanosecond()))
}

/// The same time without its AM or PM, if it has one.
#[cold]
fn on_24_hours(text: &str) -> Option<String> {
    let (lower, colon) = (text.to_ascii_lowercase(), text.find(':')?);
    let find = |mark: &'static str| Some((colon + lower[colon..].find(mark)?, mark));
    let (at, mark) = ["am", "pm", "a.m.", "p.m."].into_iter().find_map(find)?;
    let date = text[..colon].trim_end_matches(|letter: char| letter.is_ascii_digit());
    let hour = text[date.len()..colon].parse::<u8>().ok().filter(|hour| (1..=12).contains(hour))?;
    let hour = hour % 12 + if mark.starts_with('p') { 12 } else { 0 };
    Some(format!("{date}{hour:02}{}{}", text[colon..at].trim_end(), &text[at + mark.len()..]))
}

/// A number times 10^9. Plain decimals are exact, since an `f64` cannot hold today to the
/// microsecond and beyond.
pub(super) fn billionths(text: &str) -> Option<i128> {
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    match whole.parse::<i64>() {
        Ok(units) if fraction.bytes().all(|byte| byte.is_ascii_digit()) => {
            let digits = fraction.bytes().chain(std::iter::repeat(b'0')).take(9);
            let part = digits.fold(0, |sum, digit| 10 * sum + i64::from(digit - b'0'));
            let part = if whole.starts_with('-') { -part } else { part };
            Some(i128::from(units) * SECOND + i128::from(part))
        }
        _ => text.parse::<f64>().ok().filter(|x| x.abs() < 1e25).map(|x| (x * 1e9) as i128),
    }
}

/// Each unit is told from the next for any date from 1973 on.
fn since_epoch(text: &str) -> Option<i128> {
    let number = billionths(text)?;
    Some(match number.abs() {
        size if size < 10_i128.pow(20) => number,
        size if size < 10_i128.pow(23) => number / 1_000,
        size if size < 10_i128.pow(26) => number / 1_000_000,
        _ => number / SECOND,
    })
}

/// Brings close relations of RFC 3339, such as `2026/3/1 8:15 UTC`, into line with it.
#[cold]
fn tidied(text: &str) -> String {
    let Some((year, rest)) = text.split_once(['-', '/', '.']).filter(|(year, _)| year.len() == 4)
    else {
        return String::new();
    };
    let (date, time) = rest.split_once([' ', 'T']).unwrap_or((rest, "00:00"));
    let (month, day) = date.split_once(['-', '/', '.']).unwrap_or_default();
    let (hour, rest) = time.trim().split_once(':').unwrap_or_default();
    let rest = rest.replace(' ', "");
    let rest = match rest.strip_suffix("UTC").or(rest.strip_suffix("GMT")) {
        Some(rest) if rest.contains('+') => rest.into(),
        Some(rest) => format!("{rest}Z"),
        None => rest,
    };
    format!("{year}-{month:0>2}-{day:0>2}T{hour:0>2}:{rest}")
}

pub(super) fn in_range(nanoseconds: i128, text: &str) -> Result<i64> {
    nanoseconds.try_into().map_err(|_| {
        Code::BadTime.because(format!("the time {} is not between 1678 and 2261", quoted(text)))
    })
}

#[cold]
fn skipped(zone: &TimeZone, time: DateTime, text: &str) -> Rejection {
    let winter = match zone.to_ambiguous_timestamp(time).offset() {
        jiff::tz::AmbiguousOffset::Gap { before, .. } => before.seconds(),
        _ => 0,
    };
    let (sign, minutes) = (if winter < 0 { '-' } else { '+' }, winter.abs() / 60);
    Code::BadTime.because(format!(
        "the time {} is in the hour that the clocks of {} skip, so its logger keeps no daylight \
         saving; set `time_zone` in [input] to that logger's offset, such as \"{sign}{:02}:{:02}\" or \"UTC\"",
        quoted(text),
        zone.iana_name().unwrap_or("this machine"),
        minutes / 60,
        minutes % 60,
    ))
}

/// The formats, in each order of the day and the month, that can read a time which does not start with a whole year.
pub fn formats_of(text: &str) -> Vec<String> {
    let plain = on_24_hours(text).unwrap_or(text.into());
    let date = plain.split([' ', 'T', ',']).next().unwrap_or_default();
    let mark = date.chars().find(|mark| "./-".contains(*mark)).unwrap_or('.');
    let year =
        if date.rsplit(mark).next().is_some_and(|year| year.len() == 2) { "%y" } else { "%Y" };
    let clock = plain[date.len()..].trim_start_matches([' ', 'T', ',']);
    let gap = &plain[date.len()..plain.len() - clock.len()];
    let mut orders = vec![["%d", "%m", year], ["%m", "%d", year], ["%d", "%b", year]];
    orders.extend((year == "%y" && mark != '.' && date.len() == 8).then_some([year, "%m", "%d"]));
    let fitting = |order: [&str; 3]| {
        let date = order.join(&mark.to_string());
        let clocks = itertools::iproduct!(
            ["", "%H:%M", "%H:%M:%S", "%H:%M:%S%.f"],
            ["", "%z", "%:z", " %z", " %:z"]
        );
        clocks
            .map(|(clock, zone)| format!("{date}{gap}{clock}{zone}"))
            .find(|format| formatted(format, &plain).is_some())
    };
    orders.into_iter().filter_map(fitting).collect()
}

#[cold]
fn unreadable(input: &Input, text: &str) -> Rejection {
    let cause = match (&input.time_format, &*formats_of(text)) {
        (Some(format), _) => format!("does not fit the `time_format` {}", quoted(format)),
        (None, formats @ [_, ..]) => format!(
            "does not start with a whole year, so the model must say whether the day or the month comes first; set `time_format` in [input] to {}",
            formats.iter().map(|format| quoted(format)).join(" or ")
        ),
        _ => "cannot be read; send one such as \"2026-03-01T08:15:02Z\" or a number since the \
              Unix epoch, or set `time_format` in [input]"
            .into(),
    };
    Code::BadTime.because(format!("the time {} {cause}", quoted(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    const MOMENT: i64 = 1_772_352_902_000_000_000;

    fn read(format: Option<&str>, text: &str) -> Result<Option<i64>> {
        let (time_format, time_zone) = (format.map(Name::from), Some("+01:00".into()));
        Times::default().read(&Input { time_format, time_zone, ..Input::default() }, text, 0, || 0)
    }

    #[test]
    fn every_spelling_of_a_moment_agrees() {
        for text in [
            "1772352902",
            "1772352902000",
            "1772352902000000.0",
            "1772352902000000000",
            "2026-03-01T08:15:02Z",
            "2026-03-01 09:15:02",
            "2026-03-01T10:15:02.000+0200",
            "2026-03-01 03:15:02 -0500",
            "2026-03-01T09:15:02.000000Z+0100",
            "2026/3/1 8:15:02 UTC",
            "2026-03-01 9:15:02 AM",
            "2026-03-01 12:15:02\u{202f}p.m. +04:00",
            "2026-03-01 12:15:02am -08:00",
        ] {
            assert_eq!(read(None, text), Ok(Some(MOMENT)), "{text}");
        }
        assert_eq!(read(None, "1772352902.000000007"), Ok(Some(MOMENT + 7)));
        assert_eq!(read(Some("%d.%m.%Y %H:%M:%S"), "01.03.2026 09:15:02"), Ok(Some(MOMENT)));
        for format in ["%m/%d/%Y %I:%M:%S %p", "%m/%d/%Y %H:%M:%S"] {
            assert_eq!(
                read(Some(format), "2/28/2026 9:15:02 PM"),
                Ok(Some(MOMENT - 12 * crate::network::HOUR))
            );
        }
    }

    #[test]
    fn each_format_that_is_advised_can_read_its_time() {
        for text in [
            "13/01/2026",
            "1/13/26 3:04:05 PM",
            "01.03.2026, 08:15:02.25",
            "01-03-2026T08:15+01:00",
            "01-Mar-2026 08:15",
        ] {
            let formats = formats_of(text);
            assert!(
                !formats.is_empty()
                    && formats.iter().all(|format| read(Some(format), text).is_ok()),
                "{text}"
            );
        }
        assert_eq!(formats_of("13/01/2026"), ["%d/%m/%Y"]);
        assert_eq!(read(None, "@0.262144s"), Ok(Some(262_144_000)));
    }

    #[test]
    fn nothing_is_guessed() {
        let message = read(None, "01/03/2026 08:15").unwrap_err().message;
        assert!(message.contains(r#""%d/%m/%Y %H:%M" or "%m/%d/%Y %H:%M""#), "{message}");
        for text in ["noon", "true", "NaN", "1e300", "2026-02-30", "9999-01-01", "{}", "2026-"] {
            assert_eq!(read(None, text).unwrap_err().code, Code::BadTime, "{text}");
        }
    }

    #[test]
    fn a_time_is_the_same_whatever_came_before_it() {
        let seconds =
            ["00", "07.5", "59.999999999", "60", "07.", "7", "07,25", "07.1234567891", "61"];
        let zones = ["Z", "+01:00", "-01:00", "+0130", "", "Z ", " UTC", "+01:00[Europe/Paris]"];
        let texts =
            itertools::iproduct!(["2026-03-01T08:15:", "2026-03-01 08:16:"], seconds, zones);
        let texts =
            Vec::from_iter(texts.map(|(head, seconds, zone)| [head, seconds, zone].concat()));
        let read = |times: &mut Times, text| times.read(&Input::default(), text, 0, || 0).ok();
        for (before, text) in itertools::iproduct!(&texts, &texts) {
            let mut times = Times::default();
            read(&mut times, before);
            assert_eq!(
                read(&mut times, text),
                read(&mut Times::default(), text),
                "{text} after {before}"
            );
        }
    }
}
