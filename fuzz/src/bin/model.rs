//! A model's text, a zero byte, and JSON lines for it.

#![no_main]

use beliefd_fuzz::{EXAMPLES, LATER, answer, assert_reopens, fresh, seed};

const EXPRESSIONS: [&str; 6] = [
    "-a * (b + 1.5e3) / abs(a - 2)",
    "min(log(a), sqrt(`b`), 3) + max(a, true)",
    "previous(a) + change(b) + rate(previous(a))",
    "mean(a, 20) - mean(b, 10m) + baseline(a, 2)",
    "since(c) + hour() * weekday()",
    "previous(y) + x",
];

const LINES: &str = r#"{"time":1699990000,"a":1,"b":2,"c":"on","y":"on"}
{"time":1699990060,"a":1e300,"b":-0.5,"z":4}
{"time":1699990030,"a":3,"b":null,"c":"off"}
{"time":1699990090,"a":2,"b":7,"z":5,"y":"off"}
{"op":"query","nodes":["x","z"],"readings":{"a":4}}"#;

fn seeds() {
    for example in &*EXAMPLES {
        seed("model", &[example.text.as_bytes(), b"\0", &example.lines]);
    }
    for (derive, follows) in EXPRESSIONS.iter().zip(EXPRESSIONS.iter().cycle().skip(1)) {
        let model = format!(
            "[nodes]\ny={{states=['on','off'],label=true}}\n\
             w={{derive='last(a,b)',states=['a','b']}}\n\
             x={{parents=['y'],edges=[0],derive='{derive}'}}\n\
             z={{family='normal',follows=['a','{follows}']}}"
        );
        seed("model", &[model.as_bytes(), b"\0", LINES.as_bytes()]);
    }
}

libfuzzer_sys::fuzz_target!(init: seeds(), |text: &[u8]| {
    let (model, lines) = text.split_at(text.iter().position(|&b| b == 0).unwrap_or(text.len()));
    if let Ok(network) = beliefd::formats::parse(&String::from_utf8_lossy(model)) {
        let mut service = fresh(&network, LATER);
        answer(&mut service, lines.get(1..).unwrap_or_default(), None, usize::MAX);
        assert_reopens(&mut service, &[]);
    }
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    beliefd_fuzz::mutate::text(data, size, most, seed)
});
