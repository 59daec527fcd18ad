//! A byte each for the model and the size of the pieces, and then JSON lines. At each zero byte
//! the changes are stored and time passes.

#![no_main]

use std::time::Duration;

use beliefd::fuzzing;
use beliefd_fuzz::{EXAMPLES, LATER, NOW, answer, assert_reopens, example, fresh, seed, wait};

fn seeds() {
    for (index, example) in (0..).zip(&*EXAMPLES) {
        seed("lines", &[&[index, 254], &example.lines]);
        seed("lines", &[&[index, 7], &example.lines, b"\0", &example.lines]);
    }
}

libfuzzer_sys::fuzz_target!(init: seeds(), |input: &[u8]| {
    let [model, size, ref text @ ..] = *input else { return };
    let mut now = if size % 2 == 0 { LATER } else { NOW };
    let (mut service, mut journal) = (fresh(&example(model).network, now), Vec::new());
    for lines in text.split(|&byte| byte == 0).take(8) {
        answer(&mut service, lines, None, usize::from(size) + 1);
        journal.push(fuzzing::changes(&mut service));
        now += Duration::from_secs(u64::from(size).pow(2));
        wait(&mut service, now);
    }
    assert_reopens(&mut service, &Vec::from_iter(journal.iter().map(Vec::as_slice)));
});

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, most: usize, seed: u32| {
    beliefd_fuzz::mutate::text(data, size, most, seed)
});
